#include "modules/scheduler/reservation.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/assignment.h"
#include "runtime/resource/demand.h"
#include "runtime/resource/drain.h"
#include "runtime/resource/machine.h"
#include "runtime/serving/serving.h"

#define LOG_MODULE "scheduler"

/* The machines of one domain that can take work now. */
struct fleet {
    struct berth *berths;
    size_t count;
};

struct gang {
    struct fleet *fleet;
    struct want *wants; /* each tagged with its assignment */
    size_t count;
};

struct plan {
    struct round *round;
    struct map fleets; /* by domain */
    struct map berths; /* by machine */
    struct map gangs;  /* in order of arrival, as the store's documents are */
};

static void plan_release(struct plan *plan)
{
    MAP_FOREACH(entry, &plan->fleets) {
        free(((struct fleet *)entry->value)->berths);
        free(entry->value);
    }
    MAP_FOREACH(entry, &plan->gangs) {
        free(((struct gang *)entry->value)->wants);
        free(entry->value);
    }
    map_release(&plan->fleets);
    map_release(&plan->berths);
    map_release(&plan->gangs);
}

static bool takes_work(const struct round *round, const char *machine)
{
    return !drain_covers(round->live, machine) &&
           (text_equal(machine, round->domain) ||
            json_get_bool(docs_body(round->live, KIND_ROUTE, machine), "up"));
}

static struct fleet *fleet_of(struct plan *plan, const char *domain)
{
    struct fleet *fleet = map_get(&plan->fleets, domain);
    size_t all;

    if (fleet)
        return fleet;
    fleet = NEW(struct fleet);
    fleet->berths = berths_of(plan->round->live, domain, &all);
    map_put(&plan->fleets, domain, fleet);
    for (size_t i = 0; i < all; i++) {
        if (!takes_work(plan->round, fleet->berths[i].machine))
            continue;

        struct berth *berth = &fleet->berths[fleet->count++];
        *berth = fleet->berths[i];
        map_put(&plan->berths, berth->machine, berth);
    }
    return fleet;
}

static void enqueue(struct plan *plan, const struct doc *assignment)
{
    const char *domain = json_get_text(assignment->body, "domain");
    struct part_id task = part_id(assignment->parent, json_get_text(assignment->body, "alias"));
    struct part_id key = part_id(task.text, domain);
    struct gang *gang = map_get(&plan->gangs, key.text);

    if (!gang) {
        gang = NEW(struct gang);
        gang->fleet = fleet_of(plan, domain);
        map_put(&plan->gangs, key.text, gang);
    }
    gang->wants = xreallocarray(gang->wants, gang->count + 1, sizeof *gang->wants);
    gang->wants[gang->count] = want_of(assignment->body);
    gang->wants[gang->count++].tag = assignment;
}

static void serve(struct round *round, struct gang *gang)
{
    bool placed = place_gang(gang->fleet->berths, gang->fleet->count, gang->wants, gang->count);

    for (const struct want *want = gang->wants; want < gang->wants + gang->count; want++) {
        const struct doc *assignment = want->tag;
        enum work_state state = placed && want->berth ? WORK_RESERVED : WORK_QUEUED;

        if (state == work_state_of(assignment->body))
            continue;

        json_t *moved = assignment_moved(assignment->body, state, round->now_ms);
        if (state == WORK_RESERVED)
            json_set_text(moved, "machine", want->berth->machine);
        txn_update(&round->txn, assignment, moved);
        if (want == gang->wants)
            round_note(round, LOG_LEVEL_INFO,
                       TAGS(.job = assignment->parent, .task = json_get_text(moved, "alias")),
                       "%s at %s", state == WORK_RESERVED ? "reserved" : "waits for room",
                       json_get_text(moved, "domain"));
    }
}

static void leave_room_for_servings(struct plan *plan)
{
    AUTO(json_release) json_t *rooms = servings_room(plan->round->live);

    MAP_FOREACH(entry, &plan->berths) {
        struct room claimed = room_of(json_object_get(rooms, entry->key));

        room_take(&((struct berth *)entry->value)->free, &claimed);
    }
}

static void decide(UNUSED void *arg, struct round *round)
{
    const struct map *assignments = docs_of_kind(round->live, KIND_ASSIGNMENT);
    AUTO(plan_release) struct plan plan = { round };

    DOCS_FOREACH(assignment, assignments)
        if (work_state_of(assignment->body) < WORK_RESERVED)
            enqueue(&plan, assignment);
    if (plan.gangs.count == 0)
        return;
    DOCS_FOREACH(assignment, assignments) {
        if (!work_holds_room(work_state_of(assignment->body)))
            continue;

        struct berth *berth = map_get(&plan.berths, json_get_text(assignment->body, "machine"));
        struct want held = want_of(assignment->body);
        if (berth)
            room_take(&berth->free, &held.size);
    }
    leave_room_for_servings(&plan);
    MAP_FOREACH(entry, &plan.gangs)
        serve(round, entry->value);
    /* Once a drain has been answered, or a lite's has been shown, nothing more is placed there. */
    if (txn_is_empty(&round->txn))
        return;
    txn_require(&round->txn, round->live, KIND_DRAIN, DRAIN_ID);
    MAP_FOREACH(entry, &plan.berths)
        txn_require(&round->txn, round->live, KIND_MACHINE, entry->key);
}

/* Nothing can be placed because another replica has taken room, or goes on holding it. */
static void on_change(struct reconciler *reconciler, UNUSED const struct docs *live,
                      const struct doc *doc)
{
    static const char *const kinds[] = { KIND_MACHINE, KIND_DRAIN, KIND_ROUTE, KIND_SERVING,
                                         KIND_DEPLOYMENT };

    if (text_equal(doc->kind, KIND_ASSIGNMENT)
            ? !work_holds_room(work_state_of(doc->body))
            : text_index(doc->kind, kinds, ARRAY_SIZE(kinds)) >= 0)
        reconciler_wake(reconciler, "capacity");
}

const struct reconciler_rules scheduler_rules = { "scheduler", on_change, NULL, decide };
