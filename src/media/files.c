/*
 * Images, folders and lists as a source. Threads decode the images ahead into a ring of slots, and
 * a file that turns out to be no image is opened as a video when its turn comes.
 */
#include <sched.h>

#include "base/alloc.h"
#include "base/thread.h"
#include "media/image.h"
#include "media/reader.h"

enum {
    MOST_THREADS = 16,
    SLOTS_PER_THREAD = 2,
};

typedef struct task {
    const char *path;
    int64_t pass;
} task;

typedef struct slot {
    task task;
    bool done, damaged;
    tc_frame *frame; /* NULL without a failure: not an image */
    tiercel_error failure;
} slot;

typedef struct files {
    tc_reader reader;
    tc_reader_setup setup;
    const tc_listing *listing;
    pthread_t threads[MOST_THREADS];
    int32_t thread_count;
    pthread_mutex_t lock;
    pthread_cond_t slot_free, slot_done;
    slot *slots;
    int64_t slot_count, started, finished; /* tasks so far */
    size_t next_file;
    int64_t next_pass, image_number;
    bool stopped;
    tc_reader *video; /* being read */
} files;

/* An image is repeated here, and counts for `every`. A video sees to both itself. */
static bool next_task(files *self, task *next) {
    const tc_source_options *options = self->setup.options;
    while (self->next_file < self->listing->count) {
        *next = (task){self->listing->paths[self->next_file], self->next_pass};
        const bool video = tc_is_named_as_video(next->path);
        if (video || ++self->next_pass == options->loops) {
            self->next_file++;
            self->next_pass = 0;
        }
        if (video || self->image_number++ % options->every == 0)
            return true;
    }
    return false;
}

/* NULL when there is no more to do. */
static slot *start_task(files *self) {
    pthread_mutex_lock(&self->lock);
    while (!self->stopped && self->started - self->finished == self->slot_count)
        pthread_cond_wait(&self->slot_free, &self->lock);
    slot *started = NULL;
    task next;
    if (!self->stopped && next_task(self, &next)) {
        started = &self->slots[self->started++ % self->slot_count];
        *started = (slot){.task = next};
    } else {
        pthread_cond_broadcast(&self->slot_free);
        pthread_cond_signal(&self->slot_done);
    }
    pthread_mutex_unlock(&self->lock);
    return started;
}

static void finish_task(files *self, slot *finished) {
    pthread_mutex_lock(&self->lock);
    finished->done = true;
    if (finished == &self->slots[self->finished % self->slot_count])
        pthread_cond_signal(&self->slot_done);
    pthread_mutex_unlock(&self->lock);
}

static void *decode_images(void *argument) {
    files *self = argument;
    tc_image_file file = {0};
    for (slot *work; (work = start_task(self));) {
        if (tc_image_load(&file, work->task.path, &work->failure) == TIERCEL_OK &&
            file.kind != TC_IMAGE_NONE)
            (void)tc_image_decode(&file, self->setup.pool, &work->frame, &work->failure);
        work->damaged = file.damaged;
        finish_task(self, work);
    }
    tc_image_file_clear(&file);
    return NULL;
}

static bool take_slot(files *self, slot *taken) {
    pthread_mutex_lock(&self->lock);
    slot *next = &self->slots[self->finished % self->slot_count];
    while (!self->stopped &&
           (self->finished < self->started ? !next->done : self->next_file < self->listing->count))
        pthread_cond_wait(&self->slot_done, &self->lock);
    const bool found = !self->stopped && self->finished < self->started;
    if (found) {
        *taken = *next;
        self->finished++;
        pthread_cond_signal(&self->slot_free);
    }
    pthread_mutex_unlock(&self->lock);
    return found;
}

static void replace_video(files *self, tc_reader *video) {
    pthread_mutex_lock(&self->lock);
    tc_reader *old = self->video;
    self->video = video;
    if (video && self->stopped)
        video->interrupt(video);
    pthread_mutex_unlock(&self->lock);
    if (old)
        old->close(old);
}

static tiercel_status open_video(files *self, const char *path, tiercel_error *error) {
    const tc_reader_setup setup = {self->setup.pool, path, path, self->setup.options};
    tc_reader *video;
    const tiercel_status status = tc_open_video(&video, &setup, error);
    if (status == TIERCEL_OK)
        replace_video(self, video);
    else if (video)
        video->close(video);
    return status;
}

/* TIERCEL_AGAIN: the slot held no frame, but a video may have been opened. */
static tiercel_status open_slot(files *self, const slot *taken, tc_frame **frame,
                                tiercel_error *error) {
    const char *path = taken->task.path;
    if (taken->frame) {
        if (taken->damaged)
            tc_notify(&self->setup.options->notifier,
                      "%s: the image is damaged; part of it may be wrong", path);
        *frame = taken->frame;
        (*frame)->index = taken->task.pass;
        return TIERCEL_OK;
    }
    if (taken->task.pass > 0) /* the first pass has dealt with it */
        return TIERCEL_AGAIN;
    const tiercel_status status =
        taken->failure.status ? tc_fail(error, taken->failure.status, "%s", taken->failure.message)
                              : open_video(self, path, error);
    if (status < 0)
        tc_error_context(error, "%s", path);
    return status < 0 ? status : TIERCEL_AGAIN;
}

static tiercel_status read_files(tc_reader *reader, tc_frame **frame, const char **name,
                                 tiercel_error *error) {
    files *self = (files *)reader;
    for (;;) {
        tiercel_status status =
            self->video ? self->video->read(self->video, frame, name, error) : TIERCEL_END;
        if (status != TIERCEL_END)
            return status;
        replace_video(self, NULL);
        slot taken;
        if (!take_slot(self, &taken))
            return TIERCEL_END;
        *name = taken.task.path;
        status = open_slot(self, &taken, frame, error);
        if (status != TIERCEL_AGAIN)
            return status;
    }
}

static void interrupt_files(tc_reader *reader) {
    files *self = (files *)reader;
    pthread_mutex_lock(&self->lock);
    self->stopped = true;
    if (self->video)
        self->video->interrupt(self->video);
    pthread_cond_broadcast(&self->slot_free);
    pthread_cond_broadcast(&self->slot_done);
    pthread_mutex_unlock(&self->lock);
}

static void close_files(tc_reader *reader) {
    files *self = (files *)reader;
    interrupt_files(reader);
    for (int32_t i = 0; i < self->thread_count; i++)
        pthread_join(self->threads[i], NULL);
    replace_video(self, NULL);
    for (int64_t i = self->finished; i < self->started; i++) {
        tc_frame *frame = self->slots[i % self->slot_count].frame;
        if (frame)
            frame->release(frame);
    }
    pthread_cond_destroy(&self->slot_free);
    pthread_cond_destroy(&self->slot_done);
    pthread_mutex_destroy(&self->lock);
    tc_free(self->slots);
    tc_free(self);
}

static tc_source_info describe(const tc_listing *listing, const tc_source_options *options) {
    size_t videos = 0;
    for (size_t i = 0; i < listing->count; i++)
        videos += tc_is_named_as_video(listing->paths[i]);
    const bool still = videos == 0 || (listing->count == 1 && tc_image_kind_at(listing->paths[0]));
    return (tc_source_info){
        .frame_count = still ? tc_delivered_frames((int64_t)listing->count, options) : 0,
        .still = still,
    };
}

static int32_t choose_threads(const files *self) {
    const tc_device *device = tc_frame_pool_device(self->setup.pool);
    cpu_set_t cores;
    int64_t count = device->processors;
    if (device->is_gpu)
        count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    const int64_t frames = self->reader.info.frame_count;
    if (frames > 0 && frames < count)
        count = frames;
    return tc_clamp((int32_t)count, 1, MOST_THREADS);
}

tiercel_status tc_open_files(tc_reader **reader, const tc_reader_setup *setup,
                             const tc_listing *listing, tiercel_error *error) {
    files *self = tc_calloc(1, sizeof *self);
    *reader = (tc_reader *)self;
    if (!self)
        return tc_out_of_memory(error);
    *self = (files){
        .reader = {read_files, interrupt_files, close_files, describe(listing, setup->options)},
        .setup = *setup,
        .listing = listing,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .slot_free = PTHREAD_COND_INITIALIZER,
        .slot_done = PTHREAD_COND_INITIALIZER,
    };
    const int32_t threads = choose_threads(self);
    self->slot_count = threads * SLOTS_PER_THREAD;
    self->slots = tc_calloc((size_t)self->slot_count, sizeof *self->slots);
    if (!self->slots)
        return tc_out_of_memory(error);
    for (; self->thread_count < threads; self->thread_count++)
        TC_TRY(tc_thread_start(&self->threads[self->thread_count], "tc-image", decode_images, self,
                               error));
    return TIERCEL_OK;
}
