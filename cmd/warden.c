/* What the agent runs to make the confined places of its replicas. */
#include "cmd/args.h"
#include "supervisor/sandbox/sandbox.h"

static int run(UNUSED struct args *args, struct error *err)
{
    return warden_main(err);
}

const struct command warden_command = { .name = "warden", .run = run };
