#include "modules/gateway/approach.h"

#include "modules/gateway/greeting.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/net/dial.h"

struct approach {
    struct node *node;
    struct address_text address;
    struct hex fingerprint;
    json_t *greeting; /* until it has been sent */
    approach_done_fn *done;
    void *arg;
    struct dial *dial;
    struct carrier *carrier;
    struct timer deadline;
};

void approach_cancel(struct approach *approach)
{
    if (!approach)
        return;
    dial_cancel(approach->dial);
    carrier_free(approach->carrier);
    timer_stop(&approach->deadline);
    json_decref(approach->greeting);
    free(approach);
}

bool approach_has_greeted(const struct approach *approach)
{
    return approach && !approach->greeting;
}

static void finish(struct approach *approach, const json_t *answer, const struct error *err)
{
    struct carrier *carrier = err ? NULL : MOVE(approach->carrier);
    approach_done_fn *done = approach->done;
    void *arg = approach->arg;

    approach_cancel(approach);
    done(arg, carrier, answer, err);
}

static void on_close(void *arg, const struct error *cause)
{
    struct approach *approach = arg;
    struct error err;

    error_set(&err, cause->code, "%s: %s%s", approach->address.text, cause->message,
              approach->greeting ? "; is that the peer's --listen port?" : "");
    finish(approach, NULL, &err);
}

static void on_deadline(void *arg)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "no answer within %d s", GREETING_TIMEOUT_MS / 1000);
    on_close(arg, &err);
}

static void on_secure(void *arg)
{
    struct approach *approach = arg;
    const char *found = carrier_keys(approach->carrier)->domain.text;
    struct error err;

    if (text_equal(found, approach->fingerprint.text)) {
        carrier_send_greeting(approach->carrier, MOVE(approach->greeting));
        return;
    }
    error_set(&err, ERROR_REFUSED, "the node at %s has the key %s, not the expected %s",
              approach->address.text, found, approach->fingerprint.text);
    finish(approach, NULL, &err);
}

static void on_frame(void *arg, const struct frame *frame)
{
    AUTO(json_release) json_t *answer = NULL;
    struct error err;

    if (frame_read_greeting(frame, &answer, &err) < 0 || answer_check(answer, &err) < 0)
        finish(arg, NULL, &err);
    else
        finish(arg, answer, NULL);
}

static void on_dialed(void *arg, int fd, const struct error *dial_err)
{
    static const struct carrier_events events = { .on_secure = on_secure,
                                                  .on_frame = on_frame,
                                                  .on_close = on_close };
    struct approach *approach = arg;
    struct node *node = approach->node;
    struct error err;

    approach->dial = NULL;
    if (dial_err ||
        carrier_new(node->loop, fd, node->identity, true, &approach->carrier, &err) < 0) {
        finish(approach, NULL, dial_err ? dial_err : &err);
        return;
    }
    carrier_listen(approach->carrier, &events, approach);
    timer_start(&approach->deadline, GREETING_TIMEOUT_MS);
}

struct approach *approach_start(struct node *node, const struct address *address,
                                const char *fingerprint, json_t *greeting, approach_done_fn *done,
                                void *arg)
{
    struct approach *approach = NEW(struct approach);

    *approach = (struct approach){ .node = node,
                                   .address = address_format(address),
                                   .greeting = greeting,
                                   .done = done,
                                   .arg = arg };
    text_copy(approach->fingerprint.text, sizeof approach->fingerprint.text, fingerprint);
    timer_init(&approach->deadline, node->loop, on_deadline, approach);
    approach->dial = dial_start(node->loop, address, on_dialed, approach);
    return approach;
}
