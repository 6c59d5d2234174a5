/*
 * Jonker and Volgenant's shortest augmenting paths, over only the pairs that gain. A box overlaps
 * few others, so a search stays among its neighbours however many there are in the frame.
 */
#include "track/matching.h"

#include <math.h>

#include "base/alloc.h"

typedef struct tc_match_edge {
    int32_t column;
    double cost;
} edge;

typedef struct tc_match_column {
    int32_t row, reached_from;
    double potential, distance;
} column;

/* Of `reached`, the first `settled` have their final distance. */
typedef struct search {
    int32_t reached, settled;
    double distance;
    int32_t quitter; /* the row that it costs least to leave single */
    double quitting;
} search;

static void relax(tc_matching *m, search *s, int32_t index) {
    const tc_match_row *row = &m->rows[index];
    const double base = s->distance - row->potential;
    if (base < s->quitting) {
        s->quitting = base;
        s->quitter = index;
    }
    for (size_t i = row->first_edge; i < row->end_edge; i++) {
        column *to = &m->columns[m->edges[i].column];
        const double through = base + m->edges[i].cost - to->potential;
        /* Rounding must not reopen a settled column. */
        const double distance = s->settled ? fmax(through, s->distance) : through;
        if (distance >= to->distance)
            continue;
        if (isinf(to->distance))
            m->reached[s->reached++] = m->edges[i].column;
        to->distance = distance;
        to->reached_from = index;
    }
}

/* Gives the nearest open column, or -1 if leaving a row single is as good. */
static int32_t settle_nearest(tc_matching *m, search *s) {
    int32_t nearest = -1;
    s->distance = s->quitting;
    for (int32_t i = s->settled; i < s->reached; i++)
        if (m->columns[m->reached[i]].distance < s->distance) {
            s->distance = m->columns[m->reached[i]].distance;
            nearest = i;
        }
    if (nearest < 0)
        return -1;
    const int32_t found = m->reached[nearest];
    m->reached[nearest] = m->reached[s->settled];
    m->reached[s->settled++] = found;
    return found;
}

static void update_potentials(tc_matching *m, const search *s, int32_t start) {
    m->rows[start].potential += s->distance;
    for (int32_t i = 0; i < s->reached; i++) {
        column *reached = &m->columns[m->reached[i]];
        const double slack = i < s->settled ? s->distance - reached->distance : 0.0;
        if (reached->row >= 0)
            m->rows[reached->row].potential += slack;
        reached->potential -= slack;
        reached->distance = INFINITY;
    }
}

static void add_row(tc_matching *m, int32_t start) {
    search s = {.quitter = start, .quitting = INFINITY};
    int32_t end = -1;
    for (int32_t row = start; row >= 0; row = end < 0 ? -1 : m->columns[end].row) {
        relax(m, &s, row);
        end = settle_nearest(m, &s);
    }
    update_potentials(m, &s, start);
    if (end < 0) {
        end = m->rows[s.quitter].column;
        m->rows[s.quitter].column = -1;
    }
    while (end >= 0) {
        const int32_t row = m->columns[end].row = m->columns[end].reached_from;
        const int32_t given_up = m->rows[row].column;
        m->rows[row].column = end;
        end = given_up;
    }
}

bool tc_find_matching(tc_matching *matching, int32_t rows, int32_t columns,
                      tc_partners_fn *partners, tc_gain_fn *gain, const void *context) {
    tc_matching *m = matching;
    if (!tc_reserve((void *)&m->rows, &m->row_capacity, (size_t)rows, sizeof *m->rows) ||
        !tc_reserve((void *)&m->columns, &m->column_capacity, (size_t)columns, sizeof(column)) ||
        !tc_reserve((void *)&m->reached, &m->reached_capacity, (size_t)columns, sizeof(int32_t)))
        return false;
    for (int32_t j = 0; j < columns; j++)
        m->columns[j] = (column){.row = -1, .distance = INFINITY};
    size_t edges = 0;
    for (int32_t i = 0; i < rows; i++) {
        const int32_t count = partners(context, i, m->reached); /* unused between searches */
        if (!tc_reserve((void *)&m->edges, &m->edge_capacity, edges + (size_t)count, sizeof(edge)))
            return false;
        m->rows[i] = (tc_match_row){.column = -1, .first_edge = edges};
        for (int32_t j = 0; j < count; j++) {
            m->edges[edges] = (edge){m->reached[j], -gain(context, i, m->reached[j])};
            edges += m->edges[edges].cost < 0.0;
        }
        m->rows[i].end_edge = edges;
        add_row(m, i);
    }
    return true;
}

void tc_matching_free(tc_matching *matching) {
    tc_free(matching->rows);
    tc_free(matching->columns);
    tc_free(matching->edges);
    tc_free(matching->reached);
    *matching = (tc_matching){0};
}
