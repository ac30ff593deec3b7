#include "runtime/http/h2.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define HEADER_LIST_MAX_BYTES (16 * 1024)
/* Frames that the other side has provoked, such as resets, and does not let us send. */
#define QUEUED_FRAMES_MAX (16 * H2_MAX_STREAMS)

struct h2_stream {
    TAILQ_ENTRY(h2_stream) link;
    struct h2_session *session; /* NULL once closed */
    int32_t id;
    const struct h2_stream_events *events;
    void *arg;
    struct h2_head *head; /* while it is arriving */
    struct buf output;
    bool finishing, finished, ended;
};

struct h2_session {
    nghttp2_session *nghttp2;
    struct h2_session_spec spec;
    TAILQ_HEAD(, h2_stream) streams;
    bool dying;
};

static const struct h2_stream_events no_events;

static void want_output(struct h2_session *session)
{
    if (session && !session->dying)
        session->spec.on_output(session->spec.arg);
}

/* Streams are looked up for each event, because any callback may have freed any of them. */
static struct h2_stream *find(nghttp2_session *nghttp2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static struct h2_stream *stream_new(struct h2_session *session)
{
    struct h2_stream *stream = NEW(struct h2_stream);

    *stream = (struct h2_stream){ .session = session, .events = &no_events };
    stream->head = NEW(struct h2_head);
    TAILQ_INSERT_TAIL(&session->streams, stream, link);
    return stream;
}

static void stream_detach(struct h2_session *session, struct h2_stream *stream)
{
    nghttp2_session_set_stream_user_data(session->nghttp2, stream->id, NULL);
    TAILQ_REMOVE(&session->streams, stream, link);
    stream->session = NULL;
}

static void stream_close(struct h2_session *session, struct h2_stream *stream,
                         const struct error *err)
{
    stream_detach(session, stream);
    if (stream->head && session->spec.on_request) /* nobody has been given it */
        h2_stream_free(stream);
    else if (stream->events->on_close)
        stream->events->on_close(stream->arg, err);
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *session)
{
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        struct h2_stream *stream = stream_new(session);

        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream);
    }
    return 0;
}

static int take_field(char *to, size_t size, const uint8_t *value, size_t length)
{
    if (length >= size)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    text_copy(to, size, (const char *)value);
    return 0;
}

/* nghttp2 ends names and values with a NUL, and has checked their characters. */
static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *raw_name,
                     UNUSED size_t name_length, const uint8_t *value, size_t length,
                     UNUSED uint8_t flags, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);
    struct h2_head *head = stream ? stream->head : NULL;
    const char *name = (const char *)raw_name;

    if (!head)
        return 0;
    if (text_equal(name, ":method"))
        return take_field(head->method, sizeof head->method, value, length);
    if (text_equal(name, ":authority"))
        return take_field(head->authority, sizeof head->authority, value, length);
    if (text_equal(name, ":path"))
        return take_field(head->path, sizeof head->path, value, length);
    if (text_equal(name, ":status"))
        head->status = (int)strtol((const char *)value, NULL, 10);
    return 0;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *arg)
{
    struct h2_session *session = arg;
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);

    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->head && session->spec.on_request) {
        AUTO(memory_release) struct h2_head *head = MOVE(stream->head);

        session->spec.on_request(session->spec.arg, stream, head);
    } else if (stream->head && stream->head->status >= 200) {
        AUTO(memory_release) struct h2_head *head = MOVE(stream->head);

        if (stream->events->on_response)
            stream->events->on_response(stream->arg, head->status);
    }
    stream = find(nghttp2, frame->hd.stream_id);
    if (stream && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        stream->ended = true;
        if (stream->events->on_end)
            stream->events->on_end(stream->arg);
    }
    return 0;
}

/* Streams' own windows bound the memory, so one slow stream must not hold the connection's. */
static int on_data(nghttp2_session *nghttp2, UNUSED uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, id);

    if (nghttp2_session_consume_connection(nghttp2, length) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (stream && stream->events->on_data)
        stream->events->on_data(stream->arg, bytes, length);
    return 0;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *session)
{
    struct h2_stream *stream = find(nghttp2, id);
    struct error err;

    if (!stream)
        return 0;
    error_set(&err, ERROR_UNAVAILABLE, "the stream was reset (%s)", nghttp2_http2_strerror(code));
    stream_close(session, stream, stream->ended && stream->finished ? NULL : &err);
    return 0;
}

static ssize_t on_read(nghttp2_session *nghttp2, int32_t id, uint8_t *to, size_t room,
                       uint32_t *flags, UNUSED nghttp2_data_source *source, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, id);

    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

    size_t length = MIN(room, stream->output.length);
    memcpy(to, buf_data(&stream->output), length);
    buf_consume(&stream->output, length);
    buf_trim(&stream->output);
    stream->finished = stream->finishing && stream->output.length == 0;
    if (stream->finished)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return length || stream->finished ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);

    if (frame->hd.type == NGHTTP2_DATA && stream && stream->events->on_sent)
        stream->events->on_sent(stream->arg);
    return 0;
}

static int session_open(struct h2_session *session)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    int result = -1;

    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        result =
            (session->spec.on_request ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
                &session->nghttp2, callbacks, session, options);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return result;
}

struct h2_session *h2_session_new(const struct h2_session_spec *spec)
{
    struct h2_session *session = NEW(struct h2_session);
    nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEADER_LIST_MAX_BYTES },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, (uint32_t)spec->stream_window_bytes },
    };

    session->spec = *spec;
    TAILQ_INIT(&session->streams);
    if (session_open(session) != 0 ||
        nghttp2_submit_settings(session->nghttp2, 0, settings, ARRAY_SIZE(settings)) != 0 ||
        nghttp2_session_set_local_window_size(session->nghttp2, 0, 0, INT32_MAX / 2) != 0) {
        h2_session_free(session, NULL);
        return NULL;
    }
    want_output(session);
    return session;
}

void h2_session_free(struct h2_session *session, const struct error *why)
{
    if (!session)
        return;
    session->dying = true;
    while (!TAILQ_EMPTY(&session->streams))
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that the head has moved on */
        stream_close(session, TAILQ_FIRST(&session->streams), why);
    nghttp2_session_del(session->nghttp2);
    free(session);
}

int h2_session_receive(struct h2_session *session, const uint8_t *bytes, size_t length,
                       struct error *err)
{
    ssize_t result = nghttp2_session_mem_recv(session->nghttp2, bytes, length);

    if (result < 0)
        return error_set(err, ERROR_INVALID, "HTTP/2: %s", nghttp2_strerror((int)result));
    if (nghttp2_session_get_outbound_queue_size(session->nghttp2) > QUEUED_FRAMES_MAX)
        return error_set(err, ERROR_LIMIT, "HTTP/2: the other side sends, and does not read");
    want_output(session);
    return 0;
}

int h2_session_produce(struct h2_session *session, struct buf *out, size_t until_bytes,
                       struct error *err)
{
    while (out->length < until_bytes) {
        const uint8_t *bytes;
        ssize_t length = nghttp2_session_mem_send(session->nghttp2, &bytes);

        if (length < 0)
            return error_set(err, ERROR_FAILED, "HTTP/2: %s", nghttp2_strerror((int)length));
        if (length == 0)
            break;
        buf_append(out, bytes, (size_t)length);
    }
    if (!nghttp2_session_want_read(session->nghttp2) &&
        !nghttp2_session_want_write(session->nghttp2))
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: the session was ended");
    if (!nghttp2_session_check_server_session(session->nghttp2) &&
        !nghttp2_session_check_request_allowed(session->nghttp2) && TAILQ_EMPTY(&session->streams))
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: the session has used up its stream ids");
    return 0;
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

int h2_request(struct h2_session *session, const char *method, const char *authority,
               const char *path, struct h2_stream **out, struct error *err)
{
    nghttp2_nv fields[] = { field(":method", method), field(":authority", authority),
                            field(":scheme", "http"), field(":path", path ? path : "") };
    nghttp2_data_provider body = { .read_callback = on_read };

    if (session->dying)
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: the session is ending");

    struct h2_stream *stream = stream_new(session);
    stream->id =
        nghttp2_submit_request(session->nghttp2, NULL, fields, path ? 4 : 2, &body, stream);
    if (stream->id < 0) {
        error_set(err, ERROR_UNAVAILABLE, "HTTP/2: %s", nghttp2_strerror(stream->id));
        stream_detach(session, stream);
        h2_stream_free(stream);
        return -1;
    }
    want_output(session);
    *out = stream;
    return 0;
}

void h2_listen(struct h2_stream *stream, const struct h2_stream_events *events, void *arg)
{
    stream->events = events;
    stream->arg = arg;
}

void h2_respond(struct h2_stream *stream, int status)
{
    nghttp2_data_provider body = { .read_callback = on_read };
    char text[12];

    if (!stream->session)
        return;
    snprintf(text, sizeof text, "%d", status);

    nghttp2_nv fields[] = { field(":status", text) };
    if (nghttp2_submit_response(stream->session->nghttp2, stream->id, fields, 1, &body) != 0)
        nghttp2_submit_rst_stream(stream->session->nghttp2, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
    want_output(stream->session);
}

/* Resuming fails, harmlessly, when the stream was not waiting for data. */
static void resume(struct h2_stream *stream)
{
    if (stream->session)
        nghttp2_session_resume_data(stream->session->nghttp2, stream->id);
    want_output(stream->session);
}

void h2_write(struct h2_stream *stream, const void *bytes, size_t length)
{
    if (stream->session)
        buf_append(&stream->output, bytes, length);
    resume(stream);
}

size_t h2_unsent(const struct h2_stream *stream)
{
    return stream->output.length;
}

void h2_finish(struct h2_stream *stream)
{
    stream->finishing = true;
    resume(stream);
}

void h2_consume(struct h2_stream *stream, size_t length)
{
    if (stream->session)
        nghttp2_session_consume_stream(stream->session->nghttp2, stream->id, length);
    want_output(stream->session);
}

void h2_stream_free(struct h2_stream *stream)
{
    if (!stream)
        return;
    if (stream->session) {
        nghttp2_submit_rst_stream(stream->session->nghttp2, 0, stream->id, NGHTTP2_CANCEL);
        want_output(stream->session);
        stream_detach(stream->session, stream);
    }
    buf_release(&stream->output);
    free(stream->head);
    free(stream);
}
