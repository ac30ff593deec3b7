/* What a pod sees of files and networks, where a level decides that. */
#include "supervisor/sandbox/view.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "supervisor/sandbox/landlock.h"
#include "tests/support/files.h"
#include "tests/support/yard.h"

/* The shell's -e ignores a command that begins with "!". */
#define NO "no() { if (\"$@\") 2>/dev/null; then echo \"could $*\"; exit 1; fi; }; "

static int set_up(void **state)
{
    *state = yard_new(SANDBOX_NAMESPACES);
    return 0;
}

static int set_up_landlock(void **state)
{
    *state = yard_new(SANDBOX_LANDLOCK);
    return 0;
}

static int tear_down(void **state)
{
    yard_free(*state);
    return 0;
}

static void list(json_t *paths, const struct yard *yard, const char *name)
{
    json_array_append_new(paths, json_sprintf("%s%s", yard->folder, name));
}

static void need(struct yard *yard, const char *protection)
{
    yard_open(yard);

    const json_t *lacks = json_object_get(sandbox_protections(yard->sandbox), "lacks");
    if (json_get_text(lacks, protection)) {
        print_message("%s\n", json_get_text(lacks, protection));
        skip();
    }
}

static void it_sees_only_what_is_listed(void **state)
{
    struct yard *yard = *state;

    put_file(yard->folder, "tools/a", "a\n");
    put_file(yard->folder, "drop/b", "b\n");
    put_file(yard->folder, "other/c", "c\n");
    put_file(yard->paths.work, "neighbour/d", "d\n");
    put_file(yard->inputs, "table", "rows\n");
    list(yard->config.sandbox_read_only, yard, "/tools");
    list(yard->config.sandbox_writable, yard, "/drop");
    assert_string_equal(yard_run(yard,
                                 NO "no cat ../neighbour/d; no cp /dev/null %s/table; cd %s; "
                                    "cat tools/a drop/b; echo >drop/new; no cat other/c; "
                                    "no cp drop/b tools/a; no cat /etc/shadow; no mkdir /usr/new",
                                 yard->inputs, yard->folder),
                        "a\nb\n");
    assert_true(has_file(yard->folder, "drop/new"));
}

static void the_node_is_hidden_beneath_a_listed_folder(void **state)
{
    struct yard *yard = *state;
    json_t *lists[] = { yard->config.sandbox_read_only, yard->config.sandbox_writable };

    put_file(yard->paths.certs, "token", "secret\n");
    put_file(yard->folder, "conf/sotto.yaml", "secret\n");
    put_file(yard->folder, "conf/plain", "plain\n");
    yard->config.file = xasprintf("%s/conf/sotto.yaml", yard->folder);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        list(lists[i], yard, "");
        yard_open(yard);
        assert_string_equal(yard_run(yard,
                                     NO
                                     "echo >mine; cd %s; cat conf/plain; no cat conf/sotto.yaml; "
                                     "no cat nodes/alice/var/certs/token; no mkdir nodes/alice/x; "
                                     "no mv nodes moved; no mv conf moved; no rm conf/sotto.yaml",
                                     yard->folder),
                            "plain\n");
        json_array_clear(lists[i]);
    }
}

static void a_part_of_the_node_is_hidden_on_another_disk(void **state)
{
    struct yard *yard = *state;
    AUTO(memory_release) char *disk = xasprintf("%s/disk", yard->folder);
    AUTO(memory_release) char *storage = xasprintf("%s/storage", yard->paths.var);

    put_file(disk, "plain", "plain\n");
    put_file(disk, "data/table", "secret\n");
    put_file(disk, "pending/draft", "secret\n");
    assert_int_equal(symlink(disk, storage), 0);
    list(yard->config.sandbox_read_only, yard, "/disk");
    assert_string_equal(
        yard_run(yard, NO "cd %s; cat plain; no cat data/table; no cat pending/draft", disk),
        "plain\n");
}

/* With cgroup v2 a keeper holds a folder of the host's open. Here it is given one. */
static void no_working_folder_is_made_through_a_descriptor(void **state)
{
    struct yard *yard = *state;
    AUTO(fd_release) int outside = open(yard->folder, O_PATH | O_CLOEXEC);
    AUTO(json_release) json_t *words = test_json("['true']");

    for (int fd = 0; fd < 40; fd++) {
        AUTO(memory_release) char *folder = xasprintf("/proc/self/fd/%d/made", fd);

        yard_await(yard, yard_start_program(yard, (struct program_spec){ words, NULL, folder,
                                                                         .fds = { outside },
                                                                         .fd_count = 1 }));
    }
    assert_false(has_file(yard->folder, "made"));
}

static void it_is_alone_on_a_machine_of_its_own(void **state)
{
    struct yard *yard = *state;

    assert_string_equal(
        yard_run(
            yard,
            "id -un; id -g; uname -n; getent ahostsv4 engine-0 | cut -d' ' -f1 | uniq; echo $PPID"),
        "sotto\n1000\nengine-0\n"
        "10.88.1.1\n1\n");
    assert_string_equal(yard_run(yard, "cut -d: -f3 /proc/self/cgroup | uniq; "
                                       "cat /proc/sys/user/max_user_namespaces; ls /dev | xargs"),
                        "/\n0\nfd full null random shm stderr stdin stdout urandom zero\n");
    yard_run(yard,
             NO "echo >/tmp/private-to-pod; echo >/dev/shm/private-to-pod; no mkdir /new; "
                "no cat /proc/1/environ; no readlink /proc/1/fd/3; no ls /proc/1/root/; "
                "no touch /dev/null; no touch /dev/new; no test -w /proc/sys/kernel/hostname; "
                "no grep -q . /proc/timer_list; kill -9 1; kill -STOP 1");
    assert_false(has_file("/tmp", "private-to-pod") || has_file("/dev/shm", "private-to-pod"));
    yard_end_pod(yard, 0);
}

static void files_are_read_only_and_for_one_program(void **state)
{
    struct yard *yard = *state;
    AUTO(json_release)
    json_t *files = test_json("{'/work/conf/a':'a','/etc/hosts':'b','/usr/bin/tac':'c','%s/d':'d'}",
                              yard->home);
    AUTO(json_release) json_t *sleep = test_json("['sh','-c','echo up; sleep 100']");
    AUTO(json_release)
    json_t *look = json_pack("[sss]", "sh", "-ec",
                             NO "cat /work/conf/a /etc/hosts /usr/bin/tac d; no cp d /work/conf/a; "
                                "no rm d; no mkdir /work/x; no cp d /dev/.files/0");
    struct outcome *owner =
        yard_start_program(yard, (struct program_spec){ sleep, .files = files });

    run_until(yard->loop, *yard_log(yard));
    assert_true(yard_await(yard, yard_start_program(
                                     yard, (struct program_spec){ look, .beside = owner->program }))
                    ->succeeded);
    assert_string_equal(yard_log(yard), "up\nabcd");
    assert_string_equal(yard_run(yard, "cat /work/conf/a d; ls /dev/.files; tac /dev/null"), "");

    assert_true(sandbox_can_place(yard->sandbox, "/work/conf/a", false));
    assert_true(sandbox_can_place(yard->sandbox, "/usr/bin/tac", false));
    assert_true(sandbox_can_place(yard->sandbox, "/usr/bin/new", true));
    assert_false(sandbox_can_place(yard->sandbox, "/usr/bin/new", false));
    assert_false(sandbox_can_place(yard->sandbox, "/proc/new", true));
    json_set_text(files, "/usr/bin/new", "e");
    assert_contains(
        yard_await(yard, yard_start_program(yard, (struct program_spec){ look, .files = files }))
            ->text,
        "/usr/bin/new: Read-only file system");
}

/* The host's shell and its libraries, and links that would lead out if the host followed them. */
static char *make_image(const struct yard *yard)
{
    char *image = xasprintf("%s/image,a:b", yard->folder);
    AUTO(memory_release)
    char *script =
        xasprintf("mkdir -p '%s/bin' %s/outside && cd '%s' && cp /bin/sh bin && "
                  "cp --parents $(ldd /bin/sh | grep -o '/[^ ]*') . && echo image >marker && "
                  "ln -s %s/outside etc && ln -s ../../../../../../..%s/outside/dev dev",
                  image, yard->folder, image, yard->folder, yard->folder);

    assert_int_equal(system(script), 0); /* NOLINT(cert-env33-c) */
    return image;
}

static void an_image_is_changed_only_in_its_scratch(void **state)
{
    struct yard *yard = *state;
    AUTO(memory_release) char *image = make_image(yard);
    AUTO(memory_release) char *scratch = xasprintf("%s.scratch", yard->home);
    AUTO(json_release) json_t *files = test_json("{'/app/conf':'conf\\n'}");
    AUTO(json_release)
    json_t *words =
        json_pack("[sss]", "sh", "-ec",
                  "for f in /marker conf /etc/hostname; do read -r x <$f; echo $x; done; "
                  "echo changed >/marker; echo >/tmp/t; echo >/dev/null; test ! -e /usr/bin");

    need(yard, "images");
    assert_int_equal(mkdir(scratch, 0700), 0);
    yard->spec.image = image;
    yard->spec.scratch = scratch;
    assert_string_equal(
        yard_await(yard,
                   yard_start_program(yard, (struct program_spec){ words, NULL, "/app", files }))
            ->text,
        "exited with status 0");
    assert_string_equal(yard_log(yard), "image\nconf\nengine-0\n");
    yard_run(yard, "read -r x </marker; echo $x >kept; test $x = changed");
    yard_end_pod(yard, 0);
    assert_true(has_file(scratch, "changes/marker") && has_file(yard->home, "kept"));
    assert_false(has_file(image, "tmp") || has_file(yard->folder, "outside/hosts") ||
                 has_file(yard->folder, "outside/dev"));
}

static void expect_no_start(struct yard *yard, const char *command)
{
    AUTO(json_release) json_t *words = json_pack("[ss]", command, "warden");

    assert_contains(
        yard_await(yard, yard_start_program(yard, (struct program_spec){ words }))->text,
        "Permission denied");
}

static void no_app_becomes_the_executable_of_the_node(void **state)
{
    struct yard *yard = *state;
    AUTO(memory_release) char *image = make_image(yard);
    AUTO(memory_release) char *scratch = xasprintf("%s.scratch", yard->home);
    struct error err;

    if (landlock_probe(&err) < LANDLOCK_ABI_REFER)
        skip();
    yard_run(yard, "ln -s /proc/self/exe link; mkdir a; cp /bin/true a; ln a/true .; ./true");
    expect_no_start(yard, "./link");

    need(yard, "images");
    assert_int_equal(mkdir(scratch, 0700), 0);
    yard->spec.image = image;
    yard->spec.scratch = scratch;
    expect_no_start(yard, "./link");
    expect_no_start(yard, PROCESS_SELF);
}

static void names_and_packets_come_to_the_node(void **state)
{
    struct yard *yard = *state;
    uint8_t bytes[100];

    need(yard, "private_network");
    yard->spec.has_siblings = true;
    yard_run(yard, "python3 -c \"import socket; s = socket.socket(type=socket.SOCK_DGRAM)\n"
                   "s.sendto(b'who', ('127.0.0.1', 53)); s.sendto(b'hello', ('10.88.2.7', 9))\"");
    assert_int_equal(read(yard->network.names_fd, bytes, sizeof bytes), 3);
    assert_int_equal(read(yard->network.packets_fd, bytes, sizeof bytes), 20 + 8 + 5);
    assert_memory_equal(bytes + 12, ((uint8_t[]){ 10, 88, 1, 1, 10, 88, 2, 7 }), 8);
    assert_string_equal(yard_run(yard, "tail -n +2 /proc/net/route | cut -f1,2,8"),
                        "eth0\t0000580A\t0000FFFF\n");
}

/* For good, so this case comes last. */
static void an_older_kernel_gives_the_same_view(void **state)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mount_setattr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL), 0);
    assert_int_equal(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ ARRAY_SIZE(code), code }),
        0);
    it_sees_only_what_is_listed(state);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define LANDLOCK_CASE(name)                                       \
    {                                                             \
#name "_under_landlock", name, set_up_landlock, tear_down \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(it_sees_only_what_is_listed),
        LANDLOCK_CASE(it_sees_only_what_is_listed),
        CASE(the_node_is_hidden_beneath_a_listed_folder),
        LANDLOCK_CASE(the_node_is_hidden_beneath_a_listed_folder),
        CASE(a_part_of_the_node_is_hidden_on_another_disk),
        LANDLOCK_CASE(a_part_of_the_node_is_hidden_on_another_disk),
        CASE(no_working_folder_is_made_through_a_descriptor),
        CASE(it_is_alone_on_a_machine_of_its_own),
        CASE(files_are_read_only_and_for_one_program),
        CASE(an_image_is_changed_only_in_its_scratch),
        CASE(no_app_becomes_the_executable_of_the_node),
        CASE(names_and_packets_come_to_the_node),
        CASE(an_older_kernel_gives_the_same_view),
    };

    yard_dispatch(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
