#include "modules/scheduler/reservation.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/job.h"

#define LOG_MODULE "scheduler"

static int by_arrival(const void *left, const void *right)
{
    const struct doc *a = *(const struct doc *const *)left, *b = *(const struct doc *const *)right;
    int64_t a_ms = json_get_int(a->body, "since_ms"), b_ms = json_get_int(b->body, "since_ms");

    if (a_ms != b_ms)
        return a_ms < b_ms ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void move(struct round *round, const struct doc *assignment, enum work_state state)
{
    bool reserves = state == WORK_RESERVED;

    txn_update(&round->txn, assignment, assignment_moved(assignment->body, state, round->now_ms));
    round_note(round, reserves ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
               TAGS(.job = assignment->parent, .task = json_get_text(assignment->body, "alias")),
               reserves ? "reserved" : "the lease ran out before the task was started");
}

void reservation_decide(struct round *round, int64_t max_replicas)
{
    const struct map *assignments = docs_of_kind(round->live, KIND_ASSIGNMENT);
    AUTO(memory_release) const struct doc **queue = xcalloc(assignments->count, sizeof *queue);
    int64_t queued = 0, room = max_replicas;

    DOCS_FOREACH(assignment, assignments) {
        enum work_state state = work_state_of(assignment->body);

        if (state == WORK_QUEUED)
            queue[queued++] = assignment;
        room -= work_holds_room(state);
    }
    DOCS_FOREACH(assignment, assignments) {
        if (room < queued && work_state_of(assignment->body) == WORK_RESERVED &&
            round_is_past(round, json_get_int(assignment->body, "since_ms") + LEASE_MS)) {
            move(round, assignment, WORK_QUEUED);
            room++;
        }
    }
    if (room <= 0)
        return;
    qsort(queue, (size_t)queued, sizeof *queue, by_arrival);
    for (int64_t i = 0; i < MIN(queued, room); i++)
        move(round, queue[i], WORK_RESERVED);
}
