#include "supervisor/sandbox/own_network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/tree.h"
#include "supervisor/sandbox/veth.h"

#define TUN_PATH "/dev/net/tun"
#define DEVICE "eth0"
#define DEVICE_PEER "wire"
#define DEVICE_NETMASK 0xffff0000
/* Each packet costs the gateway a read and a write, so they are as large as IP allows. */
#define DEVICE_MTU 65520
#define GATEWAY_PORT 80
#define NAMES_PORT 53

static int configure(const char *device, unsigned long operation, struct ifreq request)
{
    AUTO(fd_release) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    text_copy(request.ifr_name, sizeof request.ifr_name, device);
    return fd < 0 ? -1 : ioctl(fd, operation, &request);
}

static struct ifreq with_address(uint32_t address)
{
    struct sockaddr_in inet = { .sin_family = AF_INET, .sin_addr = { htonl(address) } };
    struct ifreq request = { 0 };

    memcpy(&request.ifr_addr, &inet, sizeof inet);
    return request;
}

static int set_address(const char *device, uint32_t address, uint32_t netmask, struct error *err)
{
    if (configure(device, SIOCSIFADDR, with_address(address)) < 0 ||
        configure(device, SIOCSIFNETMASK, with_address(netmask)) < 0)
        return error_errno(err, "give %s an address", device);
    return 0;
}

static int bring_up(const char *device, short flags, struct error *err)
{
    if (configure(device, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = (short)(IFF_UP | flags) }) < 0)
        return error_errno(err, "bring up %s", device);
    return 0;
}

/* With IPv6, which may be absent, it would look for routers now and then, and wake the gateway. */
static int bring_up_quietly(const char *device, struct error *err)
{
    AUTO(memory_release) char *path = xasprintf("/proc/sys/net/ipv6/conf/%s/disable_ipv6", device);

    (void)kernel_file_write(path, "1", err);
    return bring_up(device, IFF_NOARP, err);
}

/* A device that persists goes with its namespace, so nobody waits for it when closing `fd`. */
static int add_tun(int fd, struct error *err)
{
    struct ifreq request = { .ifr_name = DEVICE, .ifr_flags = IFF_TUN | IFF_NO_PI };

    if (ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, TUNSETPERSIST, 1UL) < 0 ||
        configure(DEVICE, SIOCSIFMTU, (struct ifreq){ .ifr_mtu = DEVICE_MTU }) < 0)
        return error_errno(err, "create a TUN device");
    return 0;
}

/* A veth leaves its checksums unfinished, unless it is told not to. */
static int add_veth(int *out_fd, struct error *err)
{
    struct ethtool_value no_offload = { ETHTOOL_STXCSUM, 0 };

    if (veth_create(DEVICE, DEVICE_PEER, DEVICE_MTU, err) < 0)
        return -1;
    if (configure(DEVICE, SIOCETHTOOL, (struct ifreq){ .ifr_data = (char *)&no_offload }) < 0)
        return error_errno(err, "turn off checksum offload");
    return bring_up_quietly(DEVICE_PEER, err) < 0 ? -1 : veth_tap(DEVICE_PEER, out_fd, err);
}

int own_network_add_device(uint32_t address, int *out_fd, struct error *err)
{
    AUTO(fd_release) int fd = open(TUN_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && add_tun(fd, err) < 0)
        return -1;
    if (fd < 0 && add_veth(&fd, err) < 0)
        return error_prefix(err, "do without " TUN_PATH ", which cannot be opened");
    if (set_address(DEVICE, address, DEVICE_NETMASK, err) < 0 || bring_up_quietly(DEVICE, err) < 0)
        return -1;
    *out_fd = fd_move(&fd);
    return 0;
}

static int open_port(int type, uint16_t port, int *out_fd, struct error *err)
{
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };

    *out_fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (*out_fd < 0 || bind(*out_fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(*out_fd, SOMAXCONN) < 0))
        return error_errno(err, "listen on port %d", port);
    return 0;
}

int own_network_open(const struct pod_spec *spec, struct pod_network *out, struct error *err)
{
    AUTO(fd_release) int gateway = -1;
    AUTO(fd_release) int names = -1;
    AUTO(fd_release) int packets = -1;

    if (bring_up("lo", 0, err) < 0)
        return -1;
    if (spec->has_gateway &&
        (open_port(SOCK_STREAM, GATEWAY_PORT, &gateway, err) < 0 ||
         open_port(SOCK_DGRAM, NAMES_PORT, &names, err) < 0 ||
         (spec->has_siblings ? own_network_add_device(spec->address, &packets, err)
                             : set_address("lo:pod", spec->address, UINT32_MAX, err)) < 0))
        return -1;
    *out = (struct pod_network){ fd_move(&gateway), fd_move(&names), fd_move(&packets) };
    return 0;
}
