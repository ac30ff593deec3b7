/* Real TCP through a switch, between network namespaces that this process makes for itself. */
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>

#include "modules/gateway/switch.h"
#include "runtime/base/alloc.h"
#include "supervisor/sandbox/own_network.h"
#include "supervisor/sandbox/tree.h"
#include "tests/support/test.h"
#include "tests/support/wire.h"

#define FIRST_ADDRESS 0x0a580100
#define PORT 29500
#define TRANSFER_BYTES (16 << 20)

static bool has_namespaces;

struct host {
    struct plug *plug;
    int fd; /* a TCP socket there */
};

static int enter_namespaces(UNUSED void **state)
{
    AUTO(memory_release) char *uids = xasprintf("0 %d 1", (int)getuid());
    AUTO(memory_release) char *gids = xasprintf("0 %d 1", (int)getgid());
    struct error err;

    has_namespaces = unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0 &&
                     kernel_file_write("/proc/self/setgroups", "deny", &err) == 0 &&
                     kernel_file_write("/proc/self/uid_map", uids, &err) == 0 &&
                     kernel_file_write("/proc/self/gid_map", gids, &err) == 0;
    return 0;
}

/* With `may_use_tun`, it gets whichever kind of device this user would. */
static struct host host_open(struct switches *switches, uint32_t address, bool may_use_tun)
{
    AUTO(json_release) json_t *mesh = test_json("{'name': 'm'}");
    struct member_spec spec = { .mesh = mesh, .address = address };
    bool hides = !may_use_tun && access("/dev/net", F_OK) == 0;
    struct error err;

    assert_int_equal(unshare(CLONE_NEWNET), 0);
    assert_true(!hides || mount("none", "/dev/net", "tmpfs", 0, NULL) == 0);
    assert_ok(own_network_add_device(address, &spec.packets_fd, &err));
    assert_true(!hides || umount("/dev/net") == 0);
    return (struct host){ plug_device(switches, &spec),
                          socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0) };
}

static void host_close(struct host *host)
{
    plug_free(host->plug);
    fd_release(&host->fd);
}

static int dial(int fd, const struct sockaddr_in *address)
{
    return connect(fd, (const struct sockaddr *)address, sizeof *address) < 0 ? errno : 0;
}

static bool pump(int from, struct buf *unsent, int to, struct buf *received)
{
    ssize_t sent = write(from, buf_data(unsent), unsent->length);

    buf_consume(unsent, (size_t)MAX(sent, 0));
    wire_read(to, received);
    return received->length >= TRANSFER_BYTES;
}

static void transfer(struct switches *switches, bool dialer_uses_tun, bool listener_uses_tun)
{
    AUTO(host_close) struct host listener = host_open(switches, FIRST_ADDRESS, listener_uses_tun);
    AUTO(host_close) struct host dialer = host_open(switches, FIRST_ADDRESS + 1, dialer_uses_tun);
    AUTO(fd_release) int stray = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    AUTO(fd_release) int accepted = -1;
    AUTO(buf_release) struct buf unsent = { 0 };
    AUTO(buf_release) struct buf received = { 0 };
    struct sockaddr_in present = { AF_INET, htons(PORT), { htonl(FIRST_ADDRESS) } };
    struct sockaddr_in absent = { AF_INET, htons(PORT), { htonl(FIRST_ADDRESS + 2) } };

    run_until(switches->loop, dial(stray, &absent) == ECONNREFUSED);
    assert_int_equal(bind(listener.fd, (struct sockaddr *)&present, sizeof present), 0);
    assert_int_equal(listen(listener.fd, 1), 0);
    assert_int_equal(dial(dialer.fd, &present), EINPROGRESS);
    run_until(switches->loop, (accepted = accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    pattern_append(&unsent, 0, TRANSFER_BYTES);
    run_until(switches->loop, pump(dialer.fd, &unsent, accepted, &received));
    assert_int_equal(received.length, TRANSFER_BYTES);
    assert_true(pattern_matches(buf_data(&received), 0, received.length));
}

static void a_transfer_arrives_intact_between_any_two_kinds_of_device(UNUSED void **state)
{
    if (!has_namespaces) {
        print_message("this user may not make namespaces\n");
        skip();
    }

    AUTO(loop_release) struct loop *loop = test_loop();
    struct switches switches = { .loop = loop };
    for (int kinds = 0; kinds < 4; kinds++)
        transfer(&switches, kinds & 1, kinds & 2);
    switches_release(&switches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transfer_arrives_intact_between_any_two_kinds_of_device),
    };

    return cmocka_run_group_tests(tests, enter_namespaces, NULL);
}
