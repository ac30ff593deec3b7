#include <stdio.h>

#include "cmd/command.h"

static int run(UNUSED struct args *args, UNUSED struct error *err)
{
    puts("sotto " SOTTO_VERSION);
    return 0;
}

const struct command version_command = {
    .name = "version",
    .summary = "Print the release's number",
    .run = run,
};
