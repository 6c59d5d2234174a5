/* The progress bar and the closing summary. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

#define REDRAW_SECONDS 0.1

enum {
    BAR_WIDTH = 24
};

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static tiercel_pipeline_stats get_stats(const progress *bar) {
    tiercel_pipeline_stats stats = TIERCEL_PIPELINE_STATS();
    tiercel_pipeline_get_stats(bar->pipeline, &stats, NULL);
    return stats;
}

progress start_progress(tiercel_pipeline *pipeline, bool visible) {
    return (progress){pipeline, now(), cpu_seconds(), now(), visible && isatty(STDERR_FILENO)};
}

static void format_bar(char *line, size_t size, const tiercel_pipeline_stats *stats, double rate) {
    const double done = (double)(stats->frames + stats->dropped);
    const double part = fmin(done / (double)stats->expected_frames, 1.0);
    const int left = (int)fmin(fmax((double)stats->expected_frames - done, 0) / rate, 359999.0);
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(part * BAR_WIDTH));
    snprintf(line, size, "[%s] %3d%%  %" PRId64 "/%" PRId64 "  %.0f frames/s  %d:%02d left", bar,
             (int)(part * 100), stats->frames, stats->expected_frames, rate, left / 60, left % 60);
}

void update_progress(progress *bar) {
    if (!bar->visible || now() < bar->shown + REDRAW_SECONDS)
        return;
    bar->shown = now();
    const tiercel_pipeline_stats stats = get_stats(bar);
    const double rate = (double)stats.frames / (bar->shown - bar->start);
    char line[160];
    if (stats.expected_frames && stats.frames)
        format_bar(line, sizeof line, &stats, rate);
    else
        snprintf(line, sizeof line, "%" PRId64 " frames  %.0f frames/s", stats.frames, rate);
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col &&
        window.ws_col <= sizeof line)
        line[window.ws_col - 1] = '\0'; /* a line that wraps cannot be erased */
    show_status_line(line);
}

static const char *slowest_stage(const tiercel_pipeline_stats *stats) {
    if (stats->output_seconds > fmax(stats->input_seconds, stats->device_seconds))
        return "output";
    return stats->device_seconds > stats->input_seconds ? "inference" : "input";
}

static json_t *summary_as_json(const tiercel_pipeline_stats *stats, const char *device,
                               double seconds, double cpu) {
    const double frames = fmax((double)stats->frames, 1.0);
    return json_pack("{s:o, s:I, s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:s, s:{s:f, s:f, s:f}}",
                     "device", json_text(device), "frames", (json_int_t)stats->frames, "objects",
                     (json_int_t)stats->objects, "batches", (json_int_t)stats->batches, "errors",
                     (json_int_t)stats->errors, "dropped", (json_int_t)stats->dropped, "seconds",
                     seconds, "frames_per_second", (double)stats->frames / seconds,
                     "cpu_ms_per_frame", cpu * 1e3 / frames, "slowest_stage", slowest_stage(stats),
                     "waited_seconds", "input", stats->input_seconds, "inference",
                     stats->device_seconds, "output", stats->output_seconds);
}

void print_summary(const progress *bar, bool as_json) {
    const tiercel_pipeline_stats stats = get_stats(bar);
    const double seconds = now() - bar->start, cpu = cpu_seconds() - bar->start_cpu;
    const double frames = (double)stats.frames;
    tiercel_device_info device = TIERCEL_DEVICE_INFO();
    tiercel_pipeline_get_device(bar->pipeline, &device, NULL);
    if (as_json) {
        print_json(stderr, summary_as_json(&stats, device.name, seconds, cpu));
        return;
    }
    char dropped[48] = "";
    if (stats.dropped)
        snprintf(dropped, sizeof dropped, " (%" PRId64 " dropped)", stats.dropped);
    if (stats.frames)
        say("%" PRId64 " frame%s%s in %.2f s on %s: %.1f frames/s, %.2f ms of CPU and %.1f objects "
            "a frame; slowest stage: %s",
            stats.frames, stats.frames == 1 ? "" : "s", dropped, seconds, device.name,
            frames / seconds, cpu * 1e3 / frames, (double)stats.objects / frames,
            slowest_stage(&stats));
}
