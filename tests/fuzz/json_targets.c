/* COCO labels, and the file of --sources. */
#include "../../cli/cli.h"
#include "eval/labels.h"
#include "fuzz/fuzz.h"

static void check_mask(const tc_region *mask, const tc_labelled_image *image) {
    uint32_t end = 0;
    for (const tc_pixel_span *span = mask->spans; mask->count && span < mask->spans + mask->count;
         span++) {
        PROMISE(span->begin >= end && span->end > span->begin);
        end = span->end;
    }
    PROMISE(end <= (int64_t)image->width * image->height);
    PROMISE(tc_region_shared(mask, mask) == tc_region_area(mask));
}

void fuzz_labels(const uint8_t *bytes, size_t size) {
    tiercel_error error = {0};
    tc_labels labels;
    const bool read = accepted(tc_labels_read(&labels, as_file(bytes, size), &error), &error);
    for (size_t i = 0; read && i < labels.image_count; i++) {
        const tc_labelled_image *image = &labels.images[i], *found;
        if (accepted(tc_labels_find_image(&labels, image->path, &found, &error), &error))
            PROMISE(found);
        for (size_t j = 0; j < image->label_count; j++) {
            const size_t category = image->labels[j].category;
            PROMISE(category < labels.category_count);
            PROMISE(tc_labels_find_category(&labels, labels.categories[category]) == category);
            check_mask(&image->labels[j].mask, image);
        }
    }
    tc_labels_free(&labels);
}

/* The sources are not opened. */
void fuzz_sources(const uint8_t *bytes, size_t size) {
    static arguments given;
    static const setup no_models;
    given.sources = as_file(bytes, size);
    source_list list = {0};
    if (read_sources(&list, &given) == STATUS_DONE) {
        for (const source_entry *entry = list.entries; entry < list.entries + list.count; entry++)
            PROMISE(entry->path && entry->options.every >= 0 && entry->options.region.x >= 0);
        (void)resolve_source_classes(&list, &no_models);
    }
    free_sources(&list);
}
