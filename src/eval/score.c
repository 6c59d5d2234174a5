#include "eval/score.h"

#include <math.h>

#include "base/alloc.h"

enum {
    RECALL_LEVELS = 101,
    OVERLAP_75 = 5,
};

/* Sums over categories. */
typedef struct totals {
    double precision[TC_EVAL_SIZES][TC_EVAL_OVERLAPS], recall[TC_EVAL_SIZES];
    double categories[TC_EVAL_SIZES]; /* that have labels of the size */
    int64_t labels;
} totals;

bool tc_scoreboard_init(tc_scoreboard *board, tc_eval_kind kind, size_t category_count) {
    static const char *const names[TC_EVAL_KINDS] = {"box", "mask", "keypoints"};
    *board = (tc_scoreboard){
        .due = tc_calloc(category_count, sizeof *board->due),
        .rows = tc_calloc(category_count, sizeof *board->rows),
        .row_list = tc_calloc(category_count, sizeof *board->row_list),
    };
    board->table =
        (tiercel_eval_table){.kind = names[kind], .mean = &board->mean, .classes = board->row_list};
    return board->due && board->rows && board->row_list;
}

void tc_scoreboard_free(tc_scoreboard *board) {
    tc_free(board->outcomes);
    tc_free(board->due);
    tc_free(board->rows);
    tc_free(board->row_list);
}

/* The mean, over levels of recall, of the best precision at that recall or a higher one. */
static double average_precision(const tc_outcome *outcomes, size_t count, uint64_t bit, double due,
                                double *recall) {
    double best[RECALL_LEVELS] = {0}, hits = 0, misses = 0;
    int level = 0;
    for (size_t i = 0; i < count; i++) {
        misses += (outcomes[i].miss & bit) != 0;
        if (!(outcomes[i].hit & bit))
            continue;
        hits++;
        while (level + 1 < RECALL_LEVELS && (level + 1) * 0.01 <= hits / due)
            level++;
        best[level] = fmax(best[level], hits / (hits + misses));
    }
    double sum = 0, so_far = 0;
    for (; level >= 0; level--) {
        so_far = fmax(so_far, best[level]);
        sum += so_far;
    }
    *recall = hits / due;
    return sum / RECALL_LEVELS;
}

static void add_category(totals *own, totals *all, const tc_outcome *outcomes, size_t count,
                         const int64_t *due) {
    for (int size = 0; size < TC_EVAL_SIZES; size++) {
        own->categories[size] = due[size] > 0;
        all->categories[size] += own->categories[size];
        for (int overlap = 0; due[size] && overlap < TC_EVAL_OVERLAPS; overlap++) {
            double recall, *precision = &own->precision[size][overlap];
            *precision = average_precision(outcomes, count, tc_outcome_bit(size, overlap),
                                           (double)due[size], &recall);
            all->precision[size][overlap] += *precision;
            own->recall[size] += recall / TC_EVAL_OVERLAPS;
        }
        all->recall[size] += own->recall[size];
    }
    own->labels = due[0];
    all->labels += due[0];
}

static tiercel_eval_row make_row(const char *name, const totals *sums) {
    double precision[TC_EVAL_SIZES] = {0}, recall[TC_EVAL_SIZES], weight[TC_EVAL_SIZES];
    for (int size = 0; size < TC_EVAL_SIZES; size++) {
        weight[size] = sums->categories[size] > 0 ? 1 / sums->categories[size] : NAN;
        for (int overlap = 0; overlap < TC_EVAL_OVERLAPS; overlap++)
            precision[size] += sums->precision[size][overlap] * weight[size] / TC_EVAL_OVERLAPS;
        recall[size] = sums->recall[size] * weight[size];
    }
    return (tiercel_eval_row){
        .name = name,
        .labels = sums->labels,
        .ap = precision[0],
        .ap50 = sums->precision[0][0] * weight[0],
        .ap75 = sums->precision[0][OVERLAP_75] * weight[0],
        .ap_small = precision[1],
        .ap_medium = precision[2],
        .ap_large = precision[3],
        .recall = recall[0],
        .recall_small = recall[1],
        .recall_medium = recall[2],
        .recall_large = recall[3],
    };
}

void tc_scoreboard_tabulate(tc_scoreboard *board, const tc_labels *labels) {
    tc_sort_outcomes(board->outcomes, board->count);
    totals all = {0};
    board->table.class_count = 0;
    for (size_t category = 0, end = 0; category < labels->category_count; category++) {
        const size_t begin = end;
        while (end < board->count && board->outcomes[end].category == category)
            end++;
        if (!board->due[category][0])
            continue;
        totals own = {0};
        add_category(&own, &all, end > begin ? &board->outcomes[begin] : NULL, end - begin,
                     board->due[category]);
        board->rows[category] = make_row(labels->categories[category], &own);
        board->row_list[board->table.class_count++] = &board->rows[category];
    }
    board->mean = make_row("all", &all);
}
