#include "graph/graph.h"

#include "base/alloc.h"

void tc_graph_free(tc_graph *graph) {
    if (graph)
        tc_heap_free(&graph->heap);
    tc_free(graph);
}

const char *tc_graph_metadata(const tc_graph *graph, const char *key) {
    for (int32_t i = 0; i < graph->metadata_count; i++)
        if (!strcmp(graph->metadata[i].key, key))
            return graph->metadata[i].value;
    return NULL;
}

void tc_graph_input_size(const tc_graph *graph, int32_t *width, int32_t *height) {
    *width = graph->width;
    *height = graph->height;
}

const tc_exported_nms *tc_graph_nms(const tc_graph *graph) {
    return graph->has_nms ? &graph->nms : NULL;
}

void tc_graph_mark_sources(const tc_graph *graph, bool *needed) {
    for (int32_t i = graph->operator_count - 1; i >= 0; i--) {
        const tc_operator *op = &graph->operators[i];
        bool used = false;
        for (int32_t j = 0; j < op->output_count; j++)
            used |= op->outputs[j] != TC_NONE && needed[op->outputs[j]];
        for (int32_t j = 0; used && j < op->input_count; j++)
            if (op->inputs[j] != TC_NONE)
                needed[op->inputs[j]] = true;
    }
}
