#include "modules/agent/workspace.h"

#include <fcntl.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/resource/kinds.h"
#include "tests/support/files.h"
#include "tests/support/memory_store.h"
#include "tests/support/test.h"

#define SHELL(script) "'command':['sh','-c'],'args':['" script "']"

struct fixture {
    struct loop *loop;
    struct reaper *reaper;
    struct sweeper *sweeper;
    char *folder;
    struct paths paths;
    struct memory_store store;
    struct workspace *workspace;
    bool exited;
    struct buf output;
};

/* The root is relative, as `--root` may be. */
static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    struct error err;

    f->loop = test_loop();
    f->reaper = reaper_new(f->loop);
    f->sweeper = sweeper_new(f->loop);
    f->folder = test_folder();
    assert_int_equal(chdir(f->folder), 0);
    assert_ok(paths_resolve("root", &f->paths, &err));
    assert_ok(fs_make_folders(f->paths.work, 0700, &err));
    put_file(f->paths.data, "in.csv", "id\n1\n");
    memory_store_put(&f->store, KIND_TABLE, "in", NULL, test_json("{'file':'in.csv'}"));
    return 0;
}

static void await_sweeper(struct fixture *f)
{
    AUTO(answer_release) struct answer answer = { 0 };

    sweeper_remove(f->sweeper, "missing", answer_expect(&answer, f->loop));
    run_until(f->loop, answer.came);
}

/* Whatever a test did, it leaves no work folder. */
static int tear_down(void **state)
{
    struct fixture *f = *state;

    workspace_free(f->workspace);
    await_sweeper(f);
    assert_int_equal(rmdir(f->paths.work), 0);
    sweeper_free(f->sweeper);
    reaper_free(f->reaper);
    loop_free(f->loop);
    memory_store_release(&f->store);
    paths_release(&f->paths);
    test_folder_release(&f->folder);
    buf_release(&f->output);
    free(f);
    return 0;
}

static int prepare(struct fixture *f, const char *container, struct error *err)
{
    AUTO(json_release) json_t *template = test_json("{'containers':[{%s}]}", container);
    AUTO(json_release) json_t *task = test_json("{'alias':'t','task_input_config':'config'}");
    AUTO(json_release)
    json_t *party = test_json("{'role':'r','inputs':[{'table':'in'},{'table':'in'}],"
                              "'outputs':[{'table':'good'}]}");
    struct workspace_spec spec = { template, task, party, "j", "alice", 2, 0, 3, &f->store.all };

    workspace_release(&f->workspace);
    return workspace_new(&f->paths, f->sweeper, &spec, &f->workspace, err);
}

static void on_exit_noted(void *arg, const struct process_exit *exit)
{
    struct fixture *f = arg;

    assert_string_equal(exit->text, "exited with status 0");
    f->exited = true;
}

static const char *run(struct fixture *f)
{
    AUTO(fd_release) int out = open("stdout", O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0600);
    struct process_spec spec = { .fds = { -1, out },
                                 .fd_count = 2,
                                 .oom_score = PROCESS_KEEP_OOM_SCORE };
    struct process *process = NULL;
    struct error err;

    f->exited = false;
    workspace_fill(f->workspace, &spec);
    assert_ok(process_spawn(f->reaper, &spec, on_exit_noted, f, &process, &err));
    run_until(f->loop, f->exited);
    process_free(process);
    buf_clear(&f->output);
    assert_ok(fs_read("stdout", 65536, &f->output, &err));
    return buf_text(&f->output);
}

static void the_environment_is_clean_and_ours_wins(void **state)
{
    struct fixture *f = *state;
    struct error err;

    setenv("SOTTO_JOIN", "SECRET", 1);
    assert_ok(prepare(f,
                      "'command':['env'],'env':[{'name':'LANG','value':'C'},"
                      "{'name':'SOTTO_JOB','value':'forged'}]",
                      &err));

    const char *text = run(f);
    assert_contains(text,
                    "\nLANG=C\nSOTTO_JOB=j\nKUSCIA_DOMAIN_ID=alice\nTASK_ID=j-t\nSOTTO_TASK=t\n"
                    "SOTTO_ATTEMPT=2\nSOTTO_ROLE=r\nSOTTO_REPLICA=0\nSOTTO_REPLICAS=3\n");
    assert_contains(text, "\nHOME=/");
    assert_null(strstr(text, "SECRET"));
    assert_null(strstr(text, "forged"));
}

static void arguments_reach_the_program_as_they_are(void **state)
{
    struct fixture *f = *state;
    struct error err;

    assert_ok(
        prepare(f, "'command':['./echo','$HOME'],'args':['','*'],'working_dir':'/bin'", &err));
    assert_string_equal(run(f), "$HOME  *\n");
}

static void the_replica_keeps_the_input_that_it_started_with(void **state)
{
    struct fixture *f = *state;
    struct error err;

    assert_ok(prepare(f, "'working_dir':'/'," SHELL("pwd; cat $SOTTO_INPUTS/in $SOTTO_TASK_CONFIG"),
                      &err));
    assert_ok(fs_remove_tree(f->paths.data, &err));
    assert_string_equal(run(f), "/\nid\n1\nconfig");

    assert_fails(prepare(f, SHELL(""), &err), "open table in at");
    memory_store_remove(&f->store, KIND_TABLE, "in");
    assert_fails(prepare(f, SHELL(""), &err), "there is no table in");
}

/* A folder stands in for a file on another file system: neither can have a hard link. */
static void an_input_that_cannot_be_linked_is_pointed_to(void **state)
{
    struct fixture *f = *state;
    struct error err;

    put_file(f->paths.data, "far/content", "far away");
    memory_store_put(&f->store, KIND_TABLE, "in", NULL, test_json("{'file':'far'}"));
    assert_ok(prepare(f, SHELL("cat inputs/in/content"), &err));
    assert_string_equal(run(f), "far away");
}

static void a_command_that_cannot_run_says_why(void **state)
{
    struct fixture *f = *state;
    AUTO(memory_release)
    char *plain =
        xasprintf("'command':['plain'],'env':[{'name':'PATH','value':'%s:/bin'}]", f->folder);
    struct error err;

    assert_fails(prepare(f, plain, &err), "command \"plain\" is not found in PATH (/");
    assert_int_equal(err.code, ERROR_NOT_FOUND);
    put_file(f->folder, "plain", "");
    assert_fails(prepare(f, plain, &err), "/plain is not an executable file");
    assert_fails(prepare(f, "'command':['/bin']", &err), "/bin is not an executable file");
    assert_fails(prepare(f, "'command':['/no/x']", &err), "command /no/x: No such file");
}

static void only_a_regular_file_is_an_output(void **state)
{
    static const char *const refused[] = { "link", "pipe", "folder" };
    struct fixture *f = *state;
    AUTO(fd_release) int fd = -1;
    struct error err;

    assert_ok(prepare(
        f, SHELL("cd outputs; echo >good; ln -s good link; mkfifo pipe; mkdir folder"), &err));
    run(f);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_fails(workspace_open_output(f->workspace, refused[i], &fd, &err), "a regular file");
    assert_fails(workspace_open_output(f->workspace, "none", &fd, &err), "to $SOTTO_OUTPUTS/none");
    assert_ok(workspace_open_output(f->workspace, "good", &fd, &err));

    assert_ok(prepare(f, SHELL("rmdir outputs; ln -s inputs outputs"), &err));
    run(f);
    assert_fails(workspace_open_output(f->workspace, "in", &fd, &err), "$SOTTO_OUTPUTS/in");
}

static void sweeping_spares_a_workspace_made_meanwhile(void **state)
{
    struct fixture *f = *state;
    struct error err;

    put_file(f->paths.work, "0123456789abcdef/outputs/old", "");
    workspaces_sweep(&f->paths, f->sweeper);
    assert_ok(prepare(f, SHELL("ls"), &err));
    await_sweeper(f);
    assert_false(has_file(f->paths.work, "0123456789abcdef"));
    assert_string_equal(run(f), "inputs\noutputs\ntask_input_config\n");
}

static void a_task_without_tables_or_settings_gets_an_empty_folder(void **state)
{
    struct fixture *f = *state;
    AUTO(json_release)
    json_t *template = test_json("{'containers':[{%s}]}", SHELL("cat $SOTTO_TASK_CONFIG && ls -A"));
    AUTO(json_release) json_t *task = test_json("{'alias':'t','task_input_config':''}");
    struct workspace_spec spec = { template, task, NULL, "j", "alice", 1, 0, 1, &f->store.all };
    struct error err;

    assert_ok(workspace_new(&f->paths, f->sweeper, &spec, &f->workspace, &err));
    assert_string_equal(run(f), "");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_environment_is_clean_and_ours_wins),
        CASE(arguments_reach_the_program_as_they_are),
        CASE(the_replica_keeps_the_input_that_it_started_with),
        CASE(an_input_that_cannot_be_linked_is_pointed_to),
        CASE(a_command_that_cannot_run_says_why),
        CASE(only_a_regular_file_is_an_output),
        CASE(sweeping_spares_a_workspace_made_meanwhile),
        CASE(a_task_without_tables_or_settings_gets_an_empty_folder),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
