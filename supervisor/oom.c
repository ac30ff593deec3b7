#include "supervisor/oom.h"

#include <fcntl.h>
#include <stdio.h>

#include "runtime/base/scope.h"

#define SCORE_FILE "/proc/self/oom_score_adj"
#define NODE_SCORE (-900)
#define CONTROLLERS_SCORE (-700)
#define REPLICAS_SCORE 500
#define MAX_SCORE 1000
/* A score counts thousandths of memory, so a step of 1 would hardly decide anything. */
#define STEP 200

/* 0, the kernel's default, if there is no /proc. */
static int read_score(void)
{
    AUTO(fd_release) int fd = open(SCORE_FILE, O_RDONLY | O_CLOEXEC);
    char text[16] = "";

    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return 0;
    return (int)strtol(text, NULL, 10);
}

static bool write_score(int score)
{
    AUTO(fd_release) int fd = open(SCORE_FILE, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && dprintf(fd, "%d", score) > 0;
}

struct oom_scores oom_claim(void)
{
    int score = read_score();

    return oom_plan(score > NODE_SCORE && write_score(NODE_SCORE) ? NODE_SCORE : score);
}

struct oom_scores oom_plan(int node_score)
{
    int step = MIN(STEP, (MAX_SCORE - node_score) / 2);
    int controllers = MAX(CONTROLLERS_SCORE, node_score + step);
    int replicas = MAX(REPLICAS_SCORE, controllers + STEP);

    return (struct oom_scores){ node_score, controllers, MIN(replicas, MAX_SCORE) };
}
