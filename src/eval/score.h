/* From the outcomes of all images to a table of precision and recall. */
#ifndef TC_EVAL_SCORE_H
#define TC_EVAL_SCORE_H

#include <tiercel/eval.h>

#include "eval/match.h"

/* All that is known so far about one kind of result. */
typedef struct tc_scoreboard {
    tc_outcome *outcomes;
    size_t count, capacity;
    int64_t (*due)[TC_EVAL_SIZES]; /* labels to be found, by category */
    tiercel_eval_table table;
    tiercel_eval_row mean, *rows;
    const tiercel_eval_row **row_list;
} tc_scoreboard;

/* Returns false if memory ran out. Free it then too. */
bool tc_scoreboard_init(tc_scoreboard *board, tc_eval_kind kind, size_t category_count);
void tc_scoreboard_free(tc_scoreboard *board);

/* Brings `table` up to date. */
void tc_scoreboard_tabulate(tc_scoreboard *board, const tc_labels *labels);

#endif
