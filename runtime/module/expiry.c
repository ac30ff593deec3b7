#include "runtime/module/expiry.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/kinds.h"

#define LOG_MODULE (rules->module)
/* Leaves the store to others for most of a long pass. */
#define BATCH_PAUSE_MS 20
#define BACKLOG_PAUSE_MS 200

struct expiry {
    struct reconciler_rules reconciler_rules;
    const struct expiry_rules *rules;
    void *arg;
    struct reconciler *reconciler;
};

struct pass {
    int64_t kept_ms;
    int64_t since_ms; /* nothing counts as older than this */
    int64_t seen_ms;  /* the last round that wrote */
    int64_t due_ms;   /* of the next pass; during one, the earliest so far */
    int64_t place;    /* the position from which this pass reads on; 0 between passes */
};

static struct pass pass_stored(const struct round *round)
{
    const json_t *body = docs_body(round->live, KIND_EXPIRY, round->key);

    return (struct pass){ json_get_int(body, "kept_ms"), json_get_int(body, "since_ms"),
                          json_get_int(body, "seen_ms"), json_get_int(body, "due_ms"),
                          json_get_int(body, "place") };
}

static void pass_store(struct round *round, const struct pass *pass)
{
    txn_ensure(&round->txn, round->live, KIND_EXPIRY, round->key, NULL,
               json_pack("{sI sI sI sI sI}", "kept_ms", (json_int_t)pass->kept_ms, "since_ms",
                         (json_int_t)pass->since_ms, "seen_ms", (json_int_t)round->now_ms, "due_ms",
                         (json_int_t)pass->due_ms, "place", (json_int_t)pass->place));
}

static bool clock_has_jumped(const struct pass *pass, int64_t now_ms)
{
    return llabs(now_ms - pass->seen_ms) > EXPIRY_CLOCK_JUMP_MS;
}

/* When the next batch is to be read. */
static int64_t next_batch_ms(const struct expiry_rules *rules, const struct round *round,
                             const struct pass *pass)
{
    if (round->now_ms < pass->seen_ms || pass->kept_ms != rules->kept_ms(round->config))
        return round->now_ms;
    if (pass->place == 0)
        return pass->due_ms;
    if (rules->backlog_kind &&
        docs_of_kind(round->live, rules->backlog_kind)->count >= EXPIRY_BATCH_DOCS)
        return round->now_ms + BACKLOG_PAUSE_MS;
    return round->now_ms;
}

/*
 * A round that is due first opens the pass, and later ones read. So what a round reads depends on
 * the stored place alone, and not on the moment at which it looked at the clock.
 */
void expiry_gather(const struct round *round, struct query *query)
{
    struct pass pass = pass_stored(round);

    if (pass.place > 0)
        query_list_from(query, round->key, pass.place, EXPIRY_BATCH_DOCS);
}

/* Returns whether the pass must go on. */
static bool read_batch(const struct expiry_rules *rules, const struct round *round,
                       struct pass *pass, struct docs *expired)
{
    const struct map *batch = docs_of_kind(round->found, rules->kind);

    DOCS_FOREACH(doc, batch) {
        struct lifetime life = rules->lifetime(round, doc);
        int64_t ends_ms = MAX(life.idle_ms, pass->since_ms) + pass->kept_ms;

        pass->place = doc->position + 1;
        if (life.is_exempt)
            continue;
        /* One that was born in the future, by a wrong clock, must not hold up all the rest. */
        if (life.born_ms + pass->kept_ms > round->now_ms && life.born_ms <= round->now_ms) {
            pass->due_ms = MIN(pass->due_ms, life.born_ms + pass->kept_ms);
            return false;
        }
        if (ends_ms > round->now_ms || life.is_in_use)
            pass->due_ms = MIN(pass->due_ms, ends_ms);
        else
            docs_put(expired, doc->record);
    }
    return batch->count == EXPIRY_BATCH_DOCS;
}

static void end_pass(struct pass *pass, int64_t due_ms, int64_t now_ms)
{
    pass->place = 0;
    pass->due_ms = MIN(MAX(due_ms, now_ms + EXPIRY_PAUSE_MIN_MS), now_ms + EXPIRY_PAUSE_MAX_MS);
}

static void advance(const struct expiry_rules *rules, void *arg, struct round *round,
                    struct pass *pass)
{
    AUTO(docs_release) struct docs expired = { 0 };
    int64_t kept_ms = rules->kept_ms(round->config), now_ms = round->now_ms;
    bool goes_on = pass->place > 0 && pass->kept_ms == kept_ms;

    pass->kept_ms = kept_ms;
    if (pass->since_ms + kept_ms > now_ms) {
        end_pass(pass, pass->since_ms + kept_ms, now_ms);
    } else if (!goes_on) {
        pass->place = 1;
        pass->due_ms = now_ms + kept_ms; /* for whatever comes to be from now on */
    } else if (!read_batch(rules, round, pass, &expired)) {
        end_pass(pass, pass->due_ms, now_ms);
    }
    if (expired.kinds.count > 0)
        rules->remove(arg, round, &expired);
}

void expiry_decide(const struct expiry_rules *rules, void *arg, struct round *round)
{
    const struct doc *stored = docs_get(round->live, KIND_EXPIRY, rules->kind);
    struct pass pass = pass_stored(round);

    if (rules->kept_ms(round->config) == 0) {
        if (stored)
            txn_delete(&round->txn, stored);
        return;
    }
    if (!round_is_past(round, next_batch_ms(rules, round, &pass)))
        return;
    if (stored && clock_has_jumped(&pass, round->now_ms))
        round_note(round, LOG_LEVEL_WARN, TAGS(),
                   "retention last ran at %s, and the clock may be wrong, so the age of every %s "
                   "counts from now",
                   timestamp_seconds(pass.seen_ms).text, rules->kind);
    if (!stored || clock_has_jumped(&pass, round->now_ms))
        pass.since_ms = round->now_ms;
    advance(rules, arg, round, &pass);
    pass_store(round, &pass);
    round->wake_ms = pass.place > 0 ? round->now_ms + BATCH_PAUSE_MS : pass.due_ms;
}

/* Each round books the next, and nothing else can bring that forward. */
static void on_change(UNUSED struct reconciler *reconciler, UNUSED const struct docs *live,
                      UNUSED const struct doc *doc)
{
}

static void decide(void *arg, struct round *round)
{
    const struct expiry *expiry = arg;

    expiry_decide(expiry->rules, expiry->arg, round);
}

struct expiry *expiry_new(struct node *node, const struct expiry_rules *rules, void *arg)
{
    struct expiry *expiry = NEW(struct expiry);

    *expiry = (struct expiry){ { rules->module, on_change, expiry_gather, decide }, rules, arg };
    expiry->reconciler = reconciler_new(node, &expiry->reconciler_rules, expiry);
    reconciler_wake(expiry->reconciler, rules->kind);
    return expiry;
}

void expiry_free(struct expiry *expiry)
{
    reconciler_free(expiry->reconciler);
    free(expiry);
}
