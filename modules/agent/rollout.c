#include "modules/agent/rollout.h"

static struct rollout_step retire(const struct rollout *rollout, enum standing first,
                                  enum standing second)
{
    return (struct rollout_step){ ROLLOUT_RETIRE, rollout->replicas[first] ? first : second };
}

static int64_t count_of(const struct rollout *rollout, enum standing one, enum standing other)
{
    return rollout->replicas[one] + rollout->replicas[other];
}

/* Whether an old replica may go, now that none can be started. */
static bool can_spare_old(const struct rollout *rollout, int64_t floor)
{
    const int64_t *have = rollout->replicas;
    int64_t old = count_of(rollout, STANDING_OLD_READY, STANDING_OLD_UNREADY);
    bool is_stuck = count_of(rollout, STANDING_NEW_UNREADY, STANDING_LEAVING) == 0;

    /* Whatever the strategy allows, the last one goes only if nothing else can make way. */
    if (old + have[STANDING_NEW_READY] > MAX(floor, 1))
        return true;
    return is_stuck && (floor == 0 || have[STANDING_OLD_UNREADY] > 0);
}

struct rollout_step rollout_next(const struct rollout *rollout)
{
    const struct strategy *strategy = &rollout->strategy;
    const int64_t *have = rollout->replicas;
    int64_t new = count_of(rollout, STANDING_NEW_READY, STANDING_NEW_UNREADY);
    int64_t old = count_of(rollout, STANDING_OLD_READY, STANDING_OLD_UNREADY);
    int64_t floor = rollout->count - strategy->max_unavailable;

    if (have[STANDING_FAILED] > 0)
        return (struct rollout_step){ ROLLOUT_RETIRE, STANDING_FAILED };
    if (new > rollout->count)
        return retire(rollout, STANDING_NEW_UNREADY, STANDING_NEW_READY);
    if (old > 0 && (strategy->recreates || rollout->count == 0))
        return retire(rollout, STANDING_OLD_UNREADY, STANDING_OLD_READY);

    bool has_place = strategy->recreates ? have[STANDING_LEAVING] == 0
                                         : new + old + have[STANDING_LEAVING] <
                                               rollout->count + strategy->max_surge;
    bool wants_new = has_place && new < rollout->count;

    /* After a restart of the node, the target may be one that never gets ready. */
    if (has_place && !strategy->recreates && have[STANDING_NEW_UNREADY] > 0 &&
        rollout->stable_fits &&
        old + have[STANDING_NEW_READY] < MIN(MAX(floor, 1), rollout->stable_count))
        return (struct rollout_step){ ROLLOUT_START_STABLE };
    if (wants_new && rollout->new_fits)
        return (struct rollout_step){ ROLLOUT_START_NEW };
    if (old > 0 && can_spare_old(rollout, floor))
        return retire(rollout, STANDING_OLD_UNREADY, STANDING_OLD_READY);
    return (struct rollout_step){ wants_new ? ROLLOUT_AWAIT_ROOM : ROLLOUT_REST };
}
