#include "runtime/rpc/rpc.h"

#include "runtime/base/alloc.h"
#include "runtime/base/list.h"
#include "runtime/base/map.h"
#include "runtime/base/secret.h"
#include "runtime/net/stream.h"

#define LENGTH_BYTES 4
#define CALL_ID_BYTES 8

struct method {
    rpc_method_fn *fn;
    void *arg;
};

/* A call from the other end that has not been answered yet. */
struct served {
    LIST_ENTRY(served) link;
    struct rpc *rpc;
    json_t *id;
    struct call call;
};

struct rpc {
    struct loop *loop;
    struct stream *stream;
    void (*on_close)(void *, const struct error *);
    void *arg;
    struct map methods; /* name to struct method */
    struct map awaited; /* call id to struct reply */
    LIST_HEAD(, served) served;
};

/* Takes `message`. */
static void send_message(struct rpc *rpc, json_t *message)
{
    struct buf *output = stream_output(rpc->stream);
    size_t start = output->length;

    buf_append_uint(output, 0, LENGTH_BYTES);
    json_append(output, message);
    json_decref(message);
    for (size_t i = LENGTH_BYTES, length = output->length - start - LENGTH_BYTES; i-- > 0;
         length >>= 8)
        buf_data(output)[start + i] = (uint8_t)length;
}

static void served_free(struct served *served)
{
    LIST_REMOVE(served, link);
    call_cancel(&served->call);
    json_decref(served->id);
    free(served);
}

static void on_answer(void *arg, json_t *result, const struct error *err)
{
    struct served *served = arg;

    if (err)
        send_message(served->rpc,
                     json_pack("{sO ss so}", "id", served->id, "error", error_code_name(err->code),
                               "message", json_text(err->message)));
    else
        send_message(served->rpc, json_pack("{sO sO*}", "id", served->id, "result", result));
    served_free(served);
}

static void serve(struct rpc *rpc, const char *name, json_t *message)
{
    const struct method *method = map_get(&rpc->methods, name);
    json_t *id = json_object_get(message, "id");
    struct reply *reply = NULL;

    if (id) {
        struct served *served = NEW(struct served);

        *served = (struct served){ .rpc = rpc, .id = json_incref(id) };
        LIST_INSERT_HEAD(&rpc->served, served, link);
        reply = call_begin(&served->call, rpc->loop, on_answer, served);
    }
    if (method)
        method->fn(method->arg, json_object_get(message, "params"), reply);
    else
        reply_error(reply, ERROR_UNAVAILABLE, "nothing serves %s yet", name);
}

static void settle(struct rpc *rpc, json_t *message)
{
    struct reply *reply = map_remove(&rpc->awaited, json_get_text_or(message, "id", ""));
    const char *code = json_get_text(message, "error");

    if (code)
        reply_error(reply, error_code_parse(code), "%s", json_get_text_or(message, "message", ""));
    else
        reply_send(reply, json_incref(json_object_get(message, "result")));
}

static int receive_all(struct rpc *rpc, struct error *err)
{
    struct buf *input = stream_input(rpc->stream);

    while (input->length >= LENGTH_BYTES) {
        size_t length = bytes_read_uint(buf_data(input), LENGTH_BYTES);
        AUTO(json_release) json_t *message = NULL;

        if (length > RPC_MESSAGE_MAX_BYTES)
            return error_set(err, ERROR_LIMIT, "a message of %zu bytes is too large", length);
        if (input->length - LENGTH_BYTES < length)
            break;
        if (json_parse_own(buf_data(input) + LENGTH_BYTES, length, &message, err) < 0)
            return -1;
        buf_consume(input, LENGTH_BYTES + length);

        const char *method = json_get_text(message, "method");
        if (method)
            serve(rpc, method, message);
        else
            settle(rpc, message);
    }
    return 0;
}

static void on_stream_close(void *arg, const struct error *err)
{
    struct rpc *rpc = arg;

    stream_pause(rpc->stream, true);
    rpc->on_close(rpc->arg, err);
}

static void on_input(void *arg)
{
    struct error err;

    if (receive_all(arg, &err) < 0)
        on_stream_close(arg, &err);
}

struct rpc *rpc_new(struct loop *loop, int fd, void (*on_close)(void *, const struct error *),
                    void *arg)
{
    static const struct stream_events events = { .on_input = on_input,
                                                 .on_close = on_stream_close };
    struct rpc *rpc = NEW(struct rpc);

    *rpc = (struct rpc){ .loop = loop, .on_close = on_close, .arg = arg };
    rpc->stream = stream_new(loop, fd, NULL, &events, rpc);
    return rpc;
}

void rpc_free(struct rpc *rpc)
{
    if (!rpc)
        return;
    LIST_FOREACH_REMOVABLE(served, &rpc->served, link)
        served_free(served);
    MAP_FOREACH(entry, &rpc->awaited)
        reply_error(entry->value, ERROR_UNAVAILABLE, "the other process of the node has ended");
    MAP_FOREACH(entry, &rpc->methods)
        free(entry->value);
    map_release(&rpc->awaited);
    map_release(&rpc->methods);
    stream_free(rpc->stream);
    free(rpc);
}

void rpc_offer(struct rpc *rpc, const char *method, rpc_method_fn *fn, void *arg)
{
    struct method *entry = NEW(struct method);

    *entry = (struct method){ fn, arg };
    free(map_put(&rpc->methods, method, entry));
}

void rpc_call(struct rpc *rpc, const char *method, json_t *params, struct reply *reply)
{
    json_t *message = json_pack("{ss so*}", "method", method, "params", params);

    if (reply) {
        struct hex id = hex_random(CALL_ID_BYTES);

        map_put(&rpc->awaited, id.text, reply);
        json_set_text(message, "id", id.text);
    }
    send_message(rpc, message);
}
