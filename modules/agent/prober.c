#include "modules/agent/prober.h"

#include "modules/agent/probe.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"

/* An extra try comes after this share of the time already waited, so a start is seen that late. */
#define EAGER_WAIT_DIVISOR 4
#define EAGER_MIN_MS 5

enum kind {
    STARTUP,
    READINESS,
    LIVENESS,
    KIND_COUNT
};

static const struct {
    const char *key, *name;
} kinds[KIND_COUNT] = {
    [STARTUP] = { "startup_probe", "startup" },
    [READINESS] = { "readiness_probe", "readiness" },
    [LIVENESS] = { "liveness_probe", "liveness" },
};

/* The tries of one kind of probe. */
struct series {
    struct prober *prober;
    enum kind kind;
    const json_t *definition; /* NULL if the container has no such probe */
    struct timer next;
    struct probe *probe;
    int64_t first_ms, due_ms; /* of the first try, and of the next that is not an extra one */
    bool is_extra;
    int64_t successes, failures; /* in a row */
};

struct prober {
    struct prober_spec spec;
    struct series series[KIND_COUNT];
    struct soon started;
    int64_t began_ms;
    bool is_ready, was_ready;
};

static int64_t seconds_in_ms(const struct series *series, const char *key)
{
    return json_get_int(series->definition, key) * SECOND_MS;
}

static void series_begin(struct series *series)
{
    int64_t now_ms = clock_monotonic_ms();

    if (!series->definition)
        return;
    series->first_ms =
        MAX(now_ms, series->prober->began_ms + seconds_in_ms(series, "initial_delay_seconds"));
    timer_start(&series->next, series->first_ms - now_ms);
}

static void stop_probing(struct prober *prober)
{
    soon_stop(&prober->started);
    for (size_t i = 0; i < KIND_COUNT; i++) {
        timer_stop(&prober->series[i].next);
        probe_cancel(MOVE(prober->series[i].probe));
    }
}

static void set_ready(struct prober *prober, const char *why_not)
{
    prober->is_ready = !why_not;
    prober->was_ready |= prober->is_ready;
    prober->spec.on_readiness(prober->spec.arg, why_not);
}

static void on_started(void *arg)
{
    struct prober *prober = arg;

    series_begin(&prober->series[LIVENESS]);
    series_begin(&prober->series[READINESS]);
    if (!prober->series[READINESS].definition)
        set_ready(prober, NULL);
}

/* A command costs a process, and may do anything, so it is run only as often as it asks. */
static bool is_eager(const struct series *series)
{
    return series->kind != LIVENESS && !series->prober->was_ready &&
           !json_object_get(series->definition, "exec");
}

static void schedule(struct series *series, bool passed)
{
    int64_t now_ms = clock_monotonic_ms();
    int64_t eager_ms = MAX((now_ms - series->first_ms) / EAGER_WAIT_DIVISOR, EAGER_MIN_MS);

    if (passed && series->is_extra)
        series->due_ms = now_ms + seconds_in_ms(series, "period_seconds");
    series->is_extra = !passed && is_eager(series) && now_ms + eager_ms < series->due_ms;
    timer_start(&series->next, series->is_extra ? eager_ms : series->due_ms - now_ms);
}

static void note_success(struct series *series)
{
    struct prober *prober = series->prober;

    series->failures = 0;
    if (++series->successes < json_get_int(series->definition, "success_threshold"))
        return;
    if (series->kind == STARTUP) {
        timer_stop(&series->next);
        on_started(prober);
    } else if (series->kind == READINESS && !prober->is_ready) {
        set_ready(prober, NULL);
    }
}

static void note_failure(struct series *series, const struct error *err)
{
    struct prober *prober = series->prober;

    series->successes = 0;
    if (++series->failures != json_get_int(series->definition, "failure_threshold"))
        return;

    AUTO(memory_release)
    char *why = xasprintf("its %s probe failed: %s", kinds[series->kind].name, err->message);
    if (series->kind == READINESS) {
        set_ready(prober, why);
        return;
    }
    stop_probing(prober);
    prober->spec.on_dead(prober->spec.arg, why,
                         seconds_in_ms(series, "termination_grace_period_seconds"));
}

static void on_probed(void *arg, const struct error *err)
{
    struct series *series = arg;
    bool was_extra = series->is_extra;

    series->probe = NULL;
    schedule(series, !err);
    if (!err)
        note_success(series);
    else if (!was_extra)
        note_failure(series, err);
}

static void on_due(void *arg)
{
    struct series *series = arg;

    if (!series->is_extra)
        series->due_ms = clock_monotonic_ms() + seconds_in_ms(series, "period_seconds");
    series->probe = probe_start(&series->prober->spec, series->definition, on_probed, series);
}

struct prober *prober_new(const struct prober_spec *spec)
{
    struct prober *prober = NEW(struct prober);

    prober->spec = *spec;
    prober->began_ms = clock_monotonic_ms();
    soon_init(&prober->started, spec->loop, on_started, prober);
    for (enum kind kind = STARTUP; kind < KIND_COUNT; kind++) {
        struct series *series = &prober->series[kind];

        *series =
            (struct series){ prober, kind, json_object_get(spec->container, kinds[kind].key) };
        timer_init(&series->next, spec->loop, on_due, series);
    }
    series_begin(&prober->series[STARTUP]);
    if (!prober->series[STARTUP].definition)
        soon_schedule(&prober->started);
    return prober;
}

void prober_free(struct prober *prober)
{
    if (prober)
        stop_probing(prober);
    free(prober);
}
