/* Listening and dialing, each tested by the other. */
#include "runtime/net/listener.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/net/dial.h"
#include "tests/support/test.h"

struct fixture {
    struct loop *loop;
    struct address address, from;
    int fd;
    struct listener *listener;
    int accepted, dialed, failed;
    bool accepts_once;
    struct error err;
};

static void on_accept(void *arg, int fd, const struct address *from)
{
    struct fixture *f = arg;

    assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    close(fd);
    f->from = *from;
    f->accepted++;
    if (f->accepts_once)
        listener_free(MOVE(f->listener));
}

static void on_dialed(void *arg, int fd, const struct error *err)
{
    struct fixture *f = arg;

    assert_int_equal(fd < 0, err != NULL);
    fd_release(&fd);
    if (err)
        f->err = *err;
    ++*(err ? &f->failed : &f->dialed);
}

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);
    struct error err;

    f->loop = test_loop();
    f->address = (struct address){ "127.0.0.1" };
    assert_ok(listen_tcp(&f->address, &f->fd, &err));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    listener_free(f->listener);
    fd_release(&f->fd);
    loop_free(f->loop);
    free(f);
    return 0;
}

/* Leaves a connection in the listening socket's queue. */
static void dial(struct fixture *f)
{
    int before = f->dialed + f->failed;

    dial_start(f->loop, &f->address, on_dialed, f);
    run_until(f->loop, f->dialed + f->failed > before);
}

static void a_dial_reaches_a_listener_unless_it_is_cancelled(void **state)
{
    struct fixture *f = *state;

    f->listener = listener_new(f->loop, f->fd, on_accept, f);
    dial_cancel(dial_start(f->loop, &f->address, on_dialed, f));
    dial(f);
    run_until(f->loop, f->accepted);
    assert_int_equal(f->dialed, 1);
    assert_int_equal(f->accepted, 1);
    assert_string_equal(f->from.host, "127.0.0.1");
}

static void a_taken_port_is_an_error_of_its_own(void **state)
{
    struct fixture *f = *state;
    struct error err;
    int fd = -1;

    assert_fails(listen_tcp(&f->address, &fd, &err), address_format(&f->address).text);
    assert_int_equal(err.code, ERROR_EXISTS);
    assert_int_equal(fd, -1);
}

static void a_refused_dial_names_the_address_and_may_be_tried_again(void **state)
{
    struct fixture *f = *state;
    AUTO(fd_release) int deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in bound = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t length = sizeof bound;

    assert_int_equal(bind(deaf, (struct sockaddr *)&bound, length), 0);
    assert_int_equal(getsockname(deaf, (struct sockaddr *)&bound, &length), 0);
    f->address.port = ntohs(bound.sin_port);
    dial(f);
    assert_int_equal(f->err.code, ERROR_UNAVAILABLE);
    assert_contains(f->err.message, address_format(&f->address).text);
    assert_contains(f->err.message, "refused");
}

static void the_callback_may_free_the_listener(void **state)
{
    struct fixture *f = *state;

    dial(f);
    dial(f);
    f->accepts_once = true;
    f->listener = listener_new(f->loop, f->fd, on_accept, f);
    run_until(f->loop, f->accepted);
    assert_int_equal(f->accepted, 1);
}

static void a_connection_waits_while_descriptors_have_run_out(void **state)
{
    struct fixture *f = *state;
    struct rlimit limit;

    dial(f);
    f->listener = listener_new(f->loop, f->fd, on_accept, f);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), 0);
    run_until(f->loop, !listener_is_accepting(f->listener));
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    run_until(f->loop, f->accepted);
    assert_true(listener_is_accepting(f->listener));
}

static void a_socket_file_may_have_a_long_path_and_replaces_an_old_one(void **state)
{
    struct fixture *f = *state;
    AUTO(test_folder_release) char *root = test_folder();
    AUTO(memory_release) char *folder = xasprintf("%s/%0200d", root, 0);
    AUTO(memory_release) char *path = xasprintf("%s/api.sock", folder);
    AUTO(fd_release) int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO(fd_release) int folder_fd = -1;
    struct sockaddr_un address;
    struct error err;

    assert_ok(fs_make_folders(folder, 0700, &err));
    for (int i = 0; i < 2; i++) {
        fd_release(&f->fd);
        assert_ok(listen_unix(path, &f->fd, &err));
    }
    f->listener = listener_new(f->loop, f->fd, on_accept, f);
    assert_ok(unix_address(path, &address, &folder_fd, &err));
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    run_until(f->loop, f->accepted);
    assert_string_equal(f->from.host, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_dial_reaches_a_listener_unless_it_is_cancelled, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_taken_port_is_an_error_of_its_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refused_dial_names_the_address_and_may_be_tried_again,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_callback_may_free_the_listener, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_connection_waits_while_descriptors_have_run_out, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_socket_file_may_have_a_long_path_and_replaces_an_old_one,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
