#include "runtime/http/h2.h"

#include <nghttp2/nghttp2.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/http/h2_fields.h"

/* HTTP/2 counts 32 bytes more for each field. */
#define HEADER_LIST_MAX_BYTES (HTTP_FIELDS_MAX_BYTES + 32 * HTTP_MAX_FIELDS)
/* Frames that the other side has provoked, such as resets, and does not let us send. */
#define QUEUED_FRAMES_MAX (16 * H2_MAX_STREAMS)

struct h2_stream {
    TAILQ_ENTRY(h2_stream) link;
    struct h2_session *session; /* NULL once closed */
    int32_t id;
    const struct h2_stream_events *events;
    void *arg;
    struct http_head *head; /* while it is arriving */
    int refusal;            /* the status that the arriving request has earned, or 0 */
    struct buf output;
    struct http_fields our_trailers, their_trailers;
    bool began, finishing, finished; /* our side: the head has gone; the end is due; it has gone */
    bool ended, declined;            /* the other side */
    bool is_left;                    /* by its user, so that it frees itself */
};

struct h2_session {
    nghttp2_session *nghttp2;
    struct h2_session_spec spec;
    TAILQ_HEAD(, h2_stream) streams;
    size_t stream_count;
    struct http_head *request; /* during on_request, unless it has been taken */
    bool greeted, closing, dying;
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
    stream->head = NEW(struct http_head);
    session->stream_count++;
    TAILQ_INSERT_TAIL(&session->streams, stream, link);
    return stream;
}

static void stream_detach(struct h2_session *session, struct h2_stream *stream)
{
    nghttp2_session_set_stream_user_data(session->nghttp2, stream->id, NULL);
    TAILQ_REMOVE(&session->streams, stream, link);
    session->stream_count--;
    stream->session = NULL;
}

static void stream_close(struct h2_session *session, struct h2_stream *stream,
                         const struct error *err)
{
    stream_detach(session, stream);
    if (stream->is_left || (stream->head && session->spec.on_request)) /* nobody has it */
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

/* nghttp2 ends names and values with a NUL, and has checked their characters and their order. */
static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     UNUSED uint8_t flags, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);
    struct http_field field = { (const char *)name, (const char *)value, name_length,
                                value_length };
    struct error err;

    if (!stream || stream->refusal)
        return 0;
    if ((stream->head ? h2_fields_take(stream->head, &field, &err)
                      : http_trailers_take(&stream->their_trailers, &field, &err)) == 0)
        return 0;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->refusal = err.code == ERROR_LIMIT ? 431 : 400;
    return 0;
}

static void deliver_request(struct h2_session *session, struct h2_stream *stream)
{
    struct http_head *head = session->request = MOVE(stream->head);

    if (!head->path)
        head->path = xstrdup("");
    if (!stream->refusal && !text_equal(head->method, "CONNECT") && !http_request_is_valid(head))
        stream->refusal = 400;
    if (stream->refusal) {
        h2_respond_head(stream, &(struct http_head){ .status = stream->refusal, .is_last = true });
        h2_stream_leave(stream);
    } else {
        session->spec.on_request(session->spec.arg, stream, head);
    }
    http_head_free(MOVE(session->request));
}

static void deliver_response(struct h2_stream *stream)
{
    struct http_head *head = MOVE(stream->head);

    if (head->status < 200)
        stream->head = NEW(struct http_head);
    if (stream->events->on_head)
        stream->events->on_head(stream->arg, head);
    else if (stream->events->on_response && head->status >= 200)
        stream->events->on_response(stream->arg, head->status);
    http_head_free(head);
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *arg)
{
    struct h2_session *session = arg;
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);
    bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    session->greeted |= frame->hd.type == NGHTTP2_SETTINGS;
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->head) {
        stream->head->is_last = is_last;
        if (session->spec.on_request)
            deliver_request(session, stream);
        else
            deliver_response(stream);
    }
    stream = find(nghttp2, frame->hd.stream_id);
    if (stream && is_last) {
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
    if (h2_is_complete(stream)) {
        stream_close(session, stream, NULL);
        return 0;
    }
    stream->declined = code == NGHTTP2_REFUSED_STREAM && stream->head;
    error_set(&err, ERROR_UNAVAILABLE, "the stream was reset (%s)", nghttp2_http2_strerror(code));
    stream_close(session, stream, &err);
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
    if (!stream->finishing || stream->output.length)
        return length ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->our_trailers.count) {
        AUTO(h2_fields_release) struct h2_fields list;

        h2_fields_of_trailers(&list, &stream->our_trailers);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(nghttp2, id, list.items, list.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)length;
}

static void reset_and_free(struct h2_stream *stream, uint32_t code)
{
    if (stream->session) {
        /* One that both sides have ended is about to close by itself. */
        if (!h2_is_complete(stream))
            nghttp2_submit_rst_stream(stream->session->nghttp2, 0, stream->id, code);
        want_output(stream->session);
        stream_detach(stream->session, stream);
    }
    buf_release(&stream->output);
    http_fields_release(&stream->our_trailers);
    http_fields_release(&stream->their_trailers);
    http_head_free(stream->head);
    free(stream);
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, UNUSED void *session)
{
    struct h2_stream *stream = find(nghttp2, frame->hd.stream_id);

    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    stream->began = true;
    stream->finished = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream->finished && stream->is_left)
        reset_and_free(stream, NGHTTP2_NO_ERROR);
    else if (frame->hd.type == NGHTTP2_DATA && stream->events->on_sent)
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
        /* Else one engine that cancels many calls would end a session that others share. */
        nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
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

void h2_session_close(struct h2_session *session)
{
    if (session->closing)
        return;
    session->closing = true;
    nghttp2_submit_goaway(session->nghttp2, 0,
                          nghttp2_session_get_last_proc_stream_id(session->nghttp2),
                          NGHTTP2_NO_ERROR, NULL, 0);
    want_output(session);
}

size_t h2_session_stream_count(const struct h2_session *session)
{
    return session->stream_count;
}

bool h2_session_is_greeted(const struct h2_session *session)
{
    return session->greeted;
}

bool h2_session_has_room(const struct h2_session *session)
{
    uint32_t theirs = nghttp2_session_get_remote_settings(session->nghttp2,
                                                          NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

    return !session->closing && nghttp2_session_check_request_allowed(session->nghttp2) &&
           session->stream_count <
               (session->greeted ? MIN(theirs, H2_MAX_STREAMS) : H2_MAX_STREAMS);
}

static const nghttp2_data_provider *body_after(const struct http_head *head)
{
    static const nghttp2_data_provider body = { .read_callback = on_read };

    return head->is_last ? NULL : &body;
}

int h2_request_head(struct h2_session *session, const struct http_head *request,
                    struct h2_stream **out, struct error *err)
{
    if (session->dying)
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: the session is ending");

    AUTO(h2_fields_release) struct h2_fields list;
    struct h2_stream *stream = stream_new(session);

    h2_fields_of_head(&list, request);
    stream->id = nghttp2_submit_request(session->nghttp2, NULL, list.items, list.count,
                                        body_after(request), stream);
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

int h2_request(struct h2_session *session, const char *method, const char *authority,
               const char *path, struct h2_stream **out, struct error *err)
{
    struct http_head request = { .path = (char *)(path ? path : "") };

    text_copy(request.method, sizeof request.method, method);
    text_copy(request.authority, sizeof request.authority, authority);
    return h2_request_head(session, &request, out, err);
}

struct http_head *h2_take_request(struct h2_stream *stream)
{
    return MOVE(stream->session->request);
}

void h2_listen(struct h2_stream *stream, const struct h2_stream_events *events, void *arg)
{
    stream->events = events;
    stream->arg = arg;
}

void h2_respond_head(struct h2_stream *stream, const struct http_head *head)
{
    if (!stream->session)
        return;

    AUTO(h2_fields_release) struct h2_fields list;
    nghttp2_session *nghttp2 = stream->session->nghttp2;

    h2_fields_of_head(&list, head);
    stream->finishing |= head->is_last;
    if ((head->status < 200
             ? nghttp2_submit_headers(nghttp2, 0, stream->id, NULL, list.items, list.count, NULL)
             : nghttp2_submit_response(nghttp2, stream->id, list.items, list.count,
                                       body_after(head))) != 0)
        nghttp2_submit_rst_stream(nghttp2, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
    want_output(stream->session);
}

void h2_respond(struct h2_stream *stream, int status)
{
    h2_respond_head(stream, &(struct http_head){ .status = status });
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

void h2_finish_with(struct h2_stream *stream, const struct http_fields *trailers)
{
    if (trailers) {
        buf_append(&stream->our_trailers.text, buf_data(&trailers->text), trailers->text.length);
        stream->our_trailers.count += trailers->count;
    }
    h2_finish(stream);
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

struct http_fields *h2_trailers(struct h2_stream *stream)
{
    return &stream->their_trailers;
}

bool h2_is_complete(const struct h2_stream *stream)
{
    return stream->ended && stream->finished;
}

bool h2_was_declined(const struct h2_stream *stream)
{
    return stream->declined || !stream->began;
}

void h2_stream_free(struct h2_stream *stream)
{
    if (stream)
        reset_and_free(stream, NGHTTP2_CANCEL);
}

void h2_stream_decline(struct h2_stream *stream)
{
    reset_and_free(stream, NGHTTP2_REFUSED_STREAM);
}

void h2_stream_leave(struct h2_stream *stream)
{
    if (stream->session && stream->finishing && !stream->finished) {
        stream->events = &no_events;
        stream->is_left = true;
    } else {
        reset_and_free(stream, stream->finished ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
    }
}
