#include "media/video_writer.h"

#include <libavutil/avstring.h>
#include <libswscale/swscale.h>

#include "base/alloc.h"
#include "math/scalar.h"
#include "media/ffmpeg.h"

enum {
    TICKS_PER_SECOND = 90000,
    /* What H.264's level 5.1 allows, and so what players and OpenH264 take. */
    LONGEST_SIDE = 4096,
    MOST_PIXELS = 3840 * 2160,
    SHORTEST_SIDE = 16,
};

#define BITS_PER_PIXEL 0.15

struct tc_video_writer {
    char *url;
    double frame_rate, first_time;
    int32_t gpu;
    AVCodecContext *encoder;
    AVFormatContext *file;
    struct SwsContext *scaler;
    AVFrame *frame;
    AVPacket *packet;
    int64_t last_tick;
    bool started;
};

tiercel_status tc_video_writer_open(tc_video_writer **opened, const char *path, double frame_rate,
                                    int32_t gpu, tiercel_error *error) {
    tc_ffmpeg_start();
    tc_video_writer *writer = *opened = tc_calloc(1, sizeof *writer);
    if (!writer)
        return tc_out_of_memory(error);
    *writer = (tc_video_writer){
        .url = av_asprintf("file:%s", path), /* or a colon in the name would name a protocol */
        .frame_rate = frame_rate > 0 ? fmin(fmax(frame_rate, 1), 240) : 25,
        .gpu = gpu,
        .frame = av_frame_alloc(),
        .packet = av_packet_alloc(),
        .last_tick = -1,
    };
    if (writer->url && writer->frame && writer->packet)
        return TIERCEL_OK;
    (void)tc_video_writer_close(writer, NULL);
    *opened = NULL;
    return tc_out_of_memory(error);
}

static tiercel_status check(const tc_video_writer *writer, int code, tiercel_error *error) {
    if (code >= 0)
        return TIERCEL_OK;
    const tiercel_status status =
        tc_ffmpeg_failure(error, TIERCEL_ERROR_IO, "cannot write it", code);
    tc_error_context(error, "%s", writer->url + strlen("file:"));
    return status;
}

/* 4:2:0 needs even sides. */
static void choose_size(AVFrame *frame, const tc_rgb_image *image) {
    const double scale = fmin(fmin(1, (double)LONGEST_SIDE / tc_max(image->width, image->height)),
                              sqrt((double)MOST_PIXELS / image->width / image->height));
    frame->width = tc_max((int32_t)(image->width * scale + 0.5) & ~1, SHORTEST_SIDE);
    frame->height = tc_max((int32_t)(image->height * scale + 0.5) & ~1, SHORTEST_SIDE);
    frame->format = AV_PIX_FMT_YUV420P;
}

static void configure(AVCodecContext *encoder, const tc_video_writer *writer) {
    encoder->width = writer->frame->width;
    encoder->height = writer->frame->height;
    encoder->pix_fmt = AV_PIX_FMT_YUV420P;
    encoder->colorspace = AVCOL_SPC_SMPTE170M; /* the scaler's default, BT.601 */
    encoder->color_range = AVCOL_RANGE_MPEG;
    encoder->time_base = (AVRational){1, TICKS_PER_SECOND};
    encoder->framerate = av_d2q(writer->frame_rate, 60000);
    encoder->gop_size = (int)lround(2 * writer->frame_rate);
    encoder->max_b_frames = 0;
    encoder->bit_rate =
        llround(fmax(BITS_PER_PIXEL * encoder->width * encoder->height * writer->frame_rate, 5e5));
    encoder->thread_count = 0;
    encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
}

static bool try_encoder(tc_video_writer *writer, const char *name, const char *settings) {
    const AVCodec *kind = avcodec_find_encoder_by_name(name);
    writer->encoder = kind ? avcodec_alloc_context3(kind) : NULL;
    if (!writer->encoder)
        return false;
    configure(writer->encoder, writer);
    AVDictionary *options = NULL;
    if (av_dict_parse_string(&options, settings, "=", " ", 0) < 0 ||
        avcodec_open2(writer->encoder, kind, &options) < 0)
        avcodec_free_context(&writer->encoder);
    av_dict_free(&options);
    return writer->encoder;
}

static tiercel_status open_encoder(tc_video_writer *writer, tiercel_error *error) {
    char on_gpu[32];
    (void)snprintf(on_gpu, sizeof on_gpu, "gpu=%d", writer->gpu);
    if ((writer->gpu >= 0 && try_encoder(writer, "h264_nvenc", on_gpu)) ||
        try_encoder(writer, "libopenh264", "") || try_encoder(writer, "libx264", "preset=veryfast"))
        return TIERCEL_OK;
    return tc_fail(error, TIERCEL_ERROR_UNSUPPORTED,
                   "this FFmpeg has no working H.264 encoder; draw to a folder of images instead");
}

static int start_file(tc_video_writer *writer) {
    int code = avformat_alloc_output_context2(&writer->file, NULL, "mp4", writer->url);
    if (code < 0)
        return code;
    AVStream *stream = avformat_new_stream(writer->file, NULL);
    if (!stream || avcodec_parameters_from_context(stream->codecpar, writer->encoder) < 0)
        return AVERROR(ENOMEM);
    stream->time_base = writer->encoder->time_base;
    AVDictionary *options = NULL; /* the index goes in front, so that it plays while it loads */
    code = av_dict_set(&options, "movflags", "faststart", 0);
    if (code >= 0)
        code = avio_open(&writer->file->pb, writer->url, AVIO_FLAG_WRITE);
    if (code >= 0)
        code = avformat_write_header(writer->file, &options);
    av_dict_free(&options);
    return code;
}

static tiercel_status start(tc_video_writer *writer, const tc_rgb_image *image, double time,
                            tiercel_error *error) {
    if (writer->frame->width)
        return tc_fail(error, TIERCEL_ERROR_STATE, "the video could not be started");
    choose_size(writer->frame, image);
    TC_TRY(check(writer, av_frame_get_buffer(writer->frame, 0), error));
    TC_TRY(open_encoder(writer, error));
    TC_TRY(check(writer, start_file(writer), error));
    writer->first_time = time;
    writer->started = true;
    return TIERCEL_OK;
}

/* An odd last row or column is cut off, which is sharper than scaling by one pixel. */
static int convert(tc_video_writer *writer, const tc_rgb_image *image) {
    AVFrame *frame = writer->frame;
    const int width = image->width == frame->width + 1 ? frame->width : image->width;
    const int height = image->height == frame->height + 1 ? frame->height : image->height;
    writer->scaler = sws_getCachedContext(
        writer->scaler, width, height, image->padded ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24,
        frame->width, frame->height, AV_PIX_FMT_YUV420P, SWS_BILINEAR, NULL, NULL, NULL);
    const int code = writer->scaler ? av_frame_make_writable(frame) : AVERROR(EINVAL);
    const uint8_t *const planes[4] = {image->pixels};
    const int pitches[4] = {(int)image->pitch};
    return code < 0 ? code
                    : sws_scale(writer->scaler, planes, pitches, 0, height, frame->data,
                                frame->linesize);
}

/* NULL drains the encoder. */
static int encode(tc_video_writer *writer, const AVFrame *frame) {
    AVPacket *packet = writer->packet;
    int code = avcodec_send_frame(writer->encoder, frame);
    while (code >= 0 && (code = avcodec_receive_packet(writer->encoder, packet)) >= 0) {
        packet->duration = llround(TICKS_PER_SECOND / writer->frame_rate); /* counts for the last */
        av_packet_rescale_ts(packet, writer->encoder->time_base,
                             writer->file->streams[0]->time_base);
        code = av_write_frame(writer->file, packet);
        av_packet_unref(packet);
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

tiercel_status tc_video_writer_add(tc_video_writer *writer, const tc_rgb_image *image, double time,
                                   tiercel_error *error) {
    if (!writer->started)
        TC_TRY(start(writer, image, time, error));
    TC_TRY(check(writer, convert(writer, image), error));
    const int64_t tick = llround(fmin(fmax(time - writer->first_time, 0), 1e9) * TICKS_PER_SECOND);
    writer->last_tick = tick > writer->last_tick
                            ? tick
                            : writer->last_tick + llround(TICKS_PER_SECOND / writer->frame_rate);
    writer->frame->pts = writer->last_tick;
    return check(writer, encode(writer, writer->frame), error);
}

static int finish_file(tc_video_writer *writer) {
    const int code = writer->started ? encode(writer, NULL) : 0;
    const int trailer = writer->started ? av_write_trailer(writer->file) : 0;
    const int closed = writer->file ? avio_closep(&writer->file->pb) : 0;
    return code < 0 ? code : trailer < 0 ? trailer : closed;
}

tiercel_status tc_video_writer_close(tc_video_writer *writer, tiercel_error *error) {
    if (!writer)
        return TIERCEL_OK;
    const tiercel_status status = check(writer, finish_file(writer), error);
    avformat_free_context(writer->file);
    avcodec_free_context(&writer->encoder);
    sws_freeContext(writer->scaler);
    av_frame_free(&writer->frame);
    av_packet_free(&writer->packet);
    av_free(writer->url);
    tc_free(writer);
    return status;
}
