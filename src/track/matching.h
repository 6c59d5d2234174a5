/* The best one-to-one matching of rows to columns, where any of them may stay single. */
#ifndef TC_TRACK_MATCHING_H
#define TC_TRACK_MATCHING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a pair gains over leaving both single. Pairs that gain nothing are never matched. */
typedef double tc_gain_fn(const void *context, int32_t row, int32_t column);

/* Lists the columns with which a row may gain, in rising order, and gives how many. */
typedef int32_t tc_partners_fn(const void *context, int32_t row, int32_t *columns);

typedef struct tc_match_row {
    int32_t column; /* the answer; -1: none */
    size_t first_edge, end_edge;
    double potential;
} tc_match_row;

/* Arrays that are reused from one problem to the next. Start from zero. */
typedef struct tc_matching {
    tc_match_row *rows;
    struct tc_match_column *columns;
    struct tc_match_edge *edges;
    int32_t *reached;
    size_t row_capacity, column_capacity, edge_capacity, reached_capacity;
} tc_matching;

/* Maximises the sum of the gains. False: no memory. */
bool tc_find_matching(tc_matching *matching, int32_t rows, int32_t columns,
                      tc_partners_fn *partners, tc_gain_fn *gain, const void *context);
void tc_matching_free(tc_matching *matching);

#endif
