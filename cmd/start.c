#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "cmd/args.h"
#include "modules/node/run.h"

static int run_start(struct args *args, struct error *err)
{
    /* Started as /proc/self/exe, the process would otherwise be called "exe". */
    prctl(PR_SET_NAME, basename(args->argv[0]));
    if (args_has(args, "controllers"))
        return controllers_run();
    if (paths_resolve(args_text(args, "root"), &args->paths, err) < 0)
        return -1;

    struct config_sources sources = { args->paths.root, args_text(args, "config"), args->options };
    return node_run(&sources, &args->paths, args->argv);
}

const struct command start_command = {
    .name = "start",
    .summary = "Run a node in the foreground, creating its keys and store on first use",
    .options =
        (const struct option[]){
            { "config", "FILE", "the config file (ROOT/etc/sotto.yaml, if it exists)", OPTIONAL,
              'c' },
            { "controllers", NULL,
              "run only the controllers: what a node passes to its own child" },
            { NULL },
        },
    .takes_settings = true,
    .run = run_start,
};

static int run_init(struct args *args, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };

    if (config_print(args->options, &text, err) < 0)
        return -1;
    fputs(buf_text(&text), stdout);
    return 0;
}

const struct command init_command = {
    .name = "init",
    .summary = "Print a commented config file, with the settings that the flags give",
    .takes_settings = true,
    .run = run_init,
};
