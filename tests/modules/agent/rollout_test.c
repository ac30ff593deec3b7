#include "modules/agent/rollout.h"

#include "tests/support/test.h"

#define SCHEDULES 20000
#define MAX_EVENTS 500

/* A role on a machine with room for so many replicas. */
struct world {
    struct rollout now;
    int64_t room;
    bool new_gets_ready;
};

static int64_t total_of(const struct rollout *now)
{
    int64_t total = 0;

    for (int standing = 0; standing < STANDING_COUNT; standing++)
        total += now->replicas[standing];
    return total;
}

static int64_t ready_of(const struct rollout *now)
{
    return now->replicas[STANDING_NEW_READY] + now->replicas[STANDING_OLD_READY];
}

static bool move(struct rollout *now, enum standing from, enum standing to)
{
    if (now->replicas[from] == 0)
        return false;
    now->replicas[from]--;
    if (to != STANDING_COUNT)
        now->replicas[to]++;
    return true;
}

static void check_step(const struct world *world, struct rollout_step step)
{
    const struct rollout *now = &world->now;
    const int64_t *have = now->replicas;

    if (step.action != ROLLOUT_RETIRE) {
        assert_true(total_of(now) < world->room);
        if (now->strategy.recreates) /* no two versions at once, nor an old one back */
            assert_true(step.action == ROLLOUT_START_NEW &&
                        total_of(now) == have[STANDING_NEW_READY] + have[STANDING_NEW_UNREADY]);
        else
            assert_true(total_of(now) < now->count + now->strategy.max_surge);
        return;
    }
    assert_true(step.whom != STANDING_LEAVING && have[step.whom] > 0);
    if (step.whom == STANDING_NEW_READY ||
        (step.whom == STANDING_OLD_READY && !now->strategy.recreates))
        assert_true(ready_of(now) > now->count - now->strategy.max_unavailable);
}

static enum standing steer_once(struct world *world, struct rollout_step step)
{
    check_step(world, step);
    if (step.action == ROLLOUT_RETIRE)
        move(&world->now, step.whom, STANDING_COUNT);
    return step.action == ROLLOUT_RETIRE      ? STANDING_LEAVING
           : step.action == ROLLOUT_START_NEW ? STANDING_NEW_UNREADY
                                              : STANDING_OLD_UNREADY;
}

/* Returns whether it waits for room. */
static bool steer(struct world *world)
{
    for (int steps = 0;; steps++) {
        assert_true(steps < MAX_EVENTS);
        world->now.new_fits = world->now.stable_fits = total_of(&world->now) < world->room;

        struct rollout_step step = rollout_next(&world->now);
        if (step.action == ROLLOUT_REST || step.action == ROLLOUT_AWAIT_ROOM)
            return step.action == ROLLOUT_AWAIT_ROOM;
        world->now.replicas[steer_once(world, step)]++;
    }
}

/* A replica gets ready, or one that leaves has gone. False if nothing is left to happen. */
static bool progress(struct world *world, uint64_t *seed)
{
    for (uint32_t first = test_random(seed, 3), i = first; i < first + 3; i++)
        if (i % 3 == 0   ? move(&world->now, STANDING_LEAVING, STANDING_COUNT)
            : i % 3 == 1 ? move(&world->now, STANDING_OLD_UNREADY, STANDING_OLD_READY)
                         : world->new_gets_ready &&
                               move(&world->now, STANDING_NEW_UNREADY, STANDING_NEW_READY))
            return true;
    return false;
}

static bool settle(struct world *world, uint64_t *seed, uint32_t crashes)
{
    for (int events = 0;; events++) {
        bool awaits_room = steer(world);

        assert_true(events < MAX_EVENTS);
        if (crashes > 0 && test_random(seed, 3) == 0) {
            crashes--;
            if (test_random(seed, 2))
                move(&world->now, STANDING_NEW_READY, STANDING_NEW_UNREADY);
            else
                move(&world->now, STANDING_OLD_READY, STANDING_OLD_UNREADY);
        } else if (!progress(world, seed)) {
            return awaits_room;
        }
    }
}

static struct world random_world(uint64_t *seed)
{
    int64_t count = test_random(seed, 9), surge = test_random(seed, 4);
    AUTO(json_release)
    json_t *party = test_json(
        "{'update_strategy': {'type': '%s', 'max_surge': '%d', 'max_unavailable': '%u'}}",
        test_random(seed, 5) ? "RollingUpdate" : "Recreate", (int)surge, test_random(seed, 4));
    struct world world = { { count, party_strategy(party, count), 1 + test_random(seed, 8) },
                           100,
                           true };

    world.now.replicas[STANDING_OLD_READY] = world.now.stable_count;
    world.now.replicas[STANDING_FAILED] = test_random(seed, 4) == 0;
    return world;
}

static void a_good_version_replaces_the_old_within_the_bounds(UNUSED void **state)
{
    for (uint64_t schedule = 1; schedule <= SCHEDULES; schedule++) {
        uint64_t seed = schedule;
        struct world world = random_world(&seed);

        /* Without a surge, it needs no more room than it will use in the end. */
        if (test_random(&seed, 2))
            world.room = world.now.count + !world.now.strategy.max_unavailable;
        assert_false(settle(&world, &seed, test_random(&seed, 4)));
        assert_int_equal(world.now.replicas[STANDING_NEW_READY], world.now.count);
        assert_int_equal(total_of(&world.now), world.now.count);
    }
}

static void a_bad_version_leaves_the_old_one_serving_even_after_a_restart(UNUSED void **state)
{
    for (uint64_t schedule = 1; schedule <= SCHEDULES; schedule++) {
        uint64_t seed = schedule;
        struct world world = random_world(&seed);
        const struct rollout *now = &world.now;
        int64_t least = MIN(MAX(now->count - now->strategy.max_unavailable, 1), now->stable_count);

        if (now->strategy.recreates || now->count + now->strategy.max_surge < 2)
            continue;
        world.new_gets_ready = false;
        if (test_random(&seed, 2))
            world.now.replicas[STANDING_OLD_READY] = 0;
        settle(&world, &seed, 0);
        assert_true(now->replicas[STANDING_OLD_READY] >= least);
        assert_true(now->replicas[STANDING_NEW_UNREADY] > 0);
    }
}

static void a_surge_waits_for_room_and_takes_nothing_down(UNUSED void **state)
{
    struct world world = { { 2, { false, 1, 0 }, 2, { [STANDING_OLD_READY] = 2 } }, 2, true };

    assert_true(steer(&world));
    assert_int_equal(world.now.replicas[STANDING_OLD_READY], 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_good_version_replaces_the_old_within_the_bounds),
        cmocka_unit_test(a_bad_version_leaves_the_old_one_serving_even_after_a_restart),
        cmocka_unit_test(a_surge_waits_for_room_and_takes_nothing_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
