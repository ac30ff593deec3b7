/*
 * The engine's stages, in order. Both parties hold only the digests of their keys while the
 * protocol runs; the receiver then reads its table again for the rows that matched.
 */
#include "modules/engines/psi/psi.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include "modules/engines/psi/cores.h"
#include "modules/engines/psi/ecdh.h"
#include "modules/engines/psi/result.h"
#include "modules/engines/psi/session.h"
#include "runtime/resource/engine.h"

/* How often a pass over the table reports progress and looks for the partner. */
#define GLANCE_EVERY_ROWS 16384

struct run {
    struct psi_report report;
    struct psi_wire wire;
    struct psi_order order;
    struct key_reader *table;
    struct big_array keys; /* our own digests; after matching, only the shared ones */
    struct ecdh_tags tags;
    struct psi_result result;
    size_t rows_read, rows_skipped, distinct_keys, partner_keys;
};

static void run_release(struct run *run)
{
    psi_result_release(&run->result);
    ecdh_tags_release(&run->tags);
    big_array_release(&run->keys);
    key_reader_free(run->table);
    psi_order_release(&run->order);
    psi_wire_release(&run->wire);
}

static int prepare(struct run *run, struct error *err)
{
    /* The limit alone would not stop a dump that the kernel pipes to a collector. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0 || prctl(PR_SET_DUMPABLE, 0UL) < 0)
        return error_errno(err, "turn off core dumps");
    return psi_order_read(ENGINE_FD_ORDER, &run->order, err);
}

static int add_key(struct run *run, const struct keyed_row *row, struct error *err)
{
    run->rows_read++;
    if (row->key_length == 0) {
        run->rows_skipped++;
        return 0;
    }
    if (run->keys.count == PSI_MAX_KEYS)
        return error_set(err, ERROR_LIMIT, "%s is past the limit of %d rows with a key",
                         run->order.table, PSI_MAX_KEYS);
    return big_array_append(&run->keys, &row->digest, 1, err);
}

static int read_keys(struct run *run, struct error *err)
{
    struct keyed_row row;
    int result;

    if (key_reader_open(ENGINE_FD_INPUT, &run->order, &run->table, err) < 0)
        return -1;
    while ((result = key_reader_next(run->table, &row, err)) > 0) {
        if (add_key(run, &row, err) < 0)
            return -1;
        if (run->rows_read % GLANCE_EVERY_ROWS != 0)
            continue;
        psi_report_progress(&run->report, key_reader_progress(run->table));
        if (psi_wire_check(&run->wire, err) < 0)
            return -1;
    }
    if (result < 0)
        return -1;
    big_array_sort_distinct(&run->keys);
    run->distinct_keys = run->keys.count;
    psi_report_log(&run->report,
                   "read %s: %zu rows, %zu skipped for a blank key, %zu distinct keys",
                   run->order.table, run->rows_read, run->rows_skipped, run->distinct_keys);
    return 0;
}

static int greet(struct run *run, struct error *err)
{
    return psi_session_begin(&run->wire, &run->order, run->distinct_keys, &run->partner_keys, err);
}

static int exchange(struct run *run, struct error *err)
{
    struct ecdh_party party = {
        .receiver = run->order.receiver,
        .threads = cores_available(),
        .keys = &run->keys,
        .partner_keys = run->partner_keys,
        .wire = &run->wire,
        .report = &run->report,
    };

    psi_report_log(&run->report, "running ECDH as the %s against %zu keys; cores to use: %d",
                   psi_role_name(party.receiver), party.partner_keys, party.threads);
    if (ecdh_exchange(&party, &run->tags, err) < 0)
        return -1;
    return psi_session_end(&run->wire, &run->order, err);
}

static int match_keys(struct run *run, struct error *err)
{
    int result = ecdh_keep_shared(&run->tags, &run->keys, err);

    ecdh_tags_release(&run->tags);
    return result;
}

static int collect_rows(struct run *run, struct error *err)
{
    struct keyed_row row;
    int result;

    if (key_reader_rewind(run->table, err) < 0)
        return -1;
    for (size_t rows = 1; (result = key_reader_next(run->table, &row, err)) > 0; rows++) {
        if (row.key_length > 0 && big_array_has(&run->keys, &row.digest) &&
            psi_result_add(&run->result, &row, err) < 0)
            return -1;
        if (rows % GLANCE_EVERY_ROWS == 0)
            psi_report_progress(&run->report, key_reader_progress(run->table));
    }
    return result;
}

static int write_rows(struct run *run, struct error *err)
{
    return psi_result_write(&run->result, key_reader_header(run->table), ENGINE_FD_OUTPUT, err);
}

static int summarise(struct run *run, struct error *err)
{
    AUTO(json_release) json_t *summary = json_object();

    json_set_int(summary, "rows_read", (int64_t)run->rows_read);
    json_set_int(summary, "rows_skipped", (int64_t)run->rows_skipped);
    json_set_int(summary, "distinct_keys", (int64_t)run->distinct_keys);
    json_set_int(summary, "partner_keys", (int64_t)run->partner_keys);
    if (run->order.receiver) {
        json_set_int(summary, "rows_matched", (int64_t)run->result.rows.count);
        json_set_int(summary, "keys_matched", (int64_t)run->keys.count);
        psi_report_log(&run->report, "done: %zu rows with %zu distinct keys matched",
                       run->result.rows.count, run->keys.count);
    } else {
        psi_report_log(&run->report, "done: only the partner learns the result");
    }
    return psi_report_summary(&run->report, summary, err);
}

static const struct stage {
    int (*perform)(struct run *run, struct error *err);
    enum cause on_invalid; /* the cause of an ERROR_INVALID */
    enum cause on_failed;  /* of any error that does not speak for itself */
    const char *step;      /* NULL continues the step before */
    int to_percent;
    bool receiver_only;
} stages[] = {
    { prepare, CAUSE_ENGINE_FAILED, CAUSE_ENGINE_FAILED },
    { read_keys, CAUSE_BAD_INPUT, CAUSE_BAD_INPUT, "reading the table", 3 },
    { greet, CAUSE_PROTOCOL_ERROR, CAUSE_ENGINE_FAILED, "waiting for the partner", 3 },
    { exchange, CAUSE_PROTOCOL_ERROR, CAUSE_ENGINE_FAILED, "exchanging masked keys", 97 },
    { match_keys, CAUSE_PROTOCOL_ERROR, CAUSE_ENGINE_FAILED, .receiver_only = true },
    { collect_rows, CAUSE_BAD_INPUT, CAUSE_BAD_INPUT, "writing the result", 99, true },
    { write_rows, CAUSE_OUTPUT_FAILED, CAUSE_OUTPUT_FAILED, .receiver_only = true },
    { summarise, CAUSE_ENGINE_FAILED, CAUSE_ENGINE_FAILED },
};

static enum cause cause_of(const struct stage *stage, const struct error *err)
{
    switch (err->code) {
    case ERROR_LIMIT:
        return CAUSE_TOO_LARGE;
    case ERROR_UNAVAILABLE:
        return CAUSE_PARTNER_LEFT;
    case ERROR_NOT_FOUND:
        return CAUSE_COLUMN_MISSING;
    case ERROR_DISK_FULL:
        return CAUSE_DISK_FULL;
    case ERROR_INVALID:
        return stage->on_invalid;
    default:
        return stage->on_failed;
    }
}

int psi_engine_main(void)
{
    AUTO(run_release)
    struct run run = {
        .report = { .events_fd = ENGINE_FD_EVENTS, .log_fd = ENGINE_FD_LOG },
        .wire = { .fd = ENGINE_FD_PARTNER },
        .keys = BIG_ARRAY_OF(struct key_digest),
        .tags = ECDH_TAGS_INIT,
        .result = PSI_RESULT_INIT,
    };
    struct error err;

    for (const struct stage *stage = stages; stage < stages + ARRAY_SIZE(stages); stage++) {
        if (stage->receiver_only && !run.order.receiver)
            continue;
        if (stage->step)
            psi_report_step(&run.report, stage->step, stage->to_percent);
        if (stage->perform(&run, &err) < 0) {
            psi_report_failure(&run.report, cause_of(stage, &err), err.message);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
