#include "supervisor/sandbox/veth.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>

#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "runtime/base/text.h"

/* The kernel grants up to net.core.rmem_max. */
#define TAP_BUFFER_BYTES (8 << 20)

/* Each part is a multiple of four bytes long, so these are laid out as netlink wants. */
struct end {
    struct ifinfomsg link;
    struct rtattr name_header;
    char name[IFNAMSIZ];
    struct rtattr mtu_header;
    uint32_t mtu;
    struct rtattr address_header;
    uint8_t address[RTA_ALIGN(ETH_ALEN)];
};

struct creation {
    struct nlmsghdr header;
    struct end device;
    struct rtattr info_header, kind_header;
    char kind[RTA_ALIGN(sizeof "veth")];
    struct rtattr data_header, peer_header;
    struct end peer;
};

/* An attribute that reaches to the end of the message. */
#define ENCLOSING(field, type)                                           \
    {                                                                    \
        sizeof(struct creation) - offsetof(struct creation, field), type \
    }

static struct end end_of(const char *name, int mtu)
{
    struct end end = { .name_header = { RTA_LENGTH(IFNAMSIZ), IFLA_IFNAME },
                       .mtu_header = { RTA_LENGTH(sizeof end.mtu), IFLA_MTU },
                       .mtu = (uint32_t)mtu,
                       .address_header = { RTA_LENGTH(ETH_ALEN), IFLA_ADDRESS },
                       .address = { 0x02, 0, 0, 0, 0, 1 } };

    text_copy(end.name, sizeof end.name, name);
    return end;
}

int veth_create(const char *device, const char *peer, int mtu, struct error *err)
{
    AUTO(fd_release) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct creation request = {
        .header = { sizeof request, RTM_NEWLINK,
                    NLM_F_REQUEST | NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK },
        .device = end_of(device, mtu),
        .info_header = ENCLOSING(info_header, IFLA_LINKINFO),
        .kind_header = { RTA_LENGTH(sizeof "veth"), IFLA_INFO_KIND },
        .kind = "veth",
        .data_header = ENCLOSING(data_header, IFLA_INFO_DATA),
        .peer_header = ENCLOSING(peer_header, VETH_INFO_PEER),
        .peer = end_of(peer, mtu),
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;

    if (fd < 0 || send(fd, &request, sizeof request, 0) < 0 ||
        recv(fd, &answer, sizeof answer, 0) != sizeof answer)
        return error_errno(err, "ask for a veth pair");
    errno = -answer.result.error;
    return errno ? error_errno(err, "create a veth pair") : 0;
}

int veth_tap(const char *peer, int *out_fd, struct error *err)
{
    AUTO(fd_release) int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_ll address = { .sll_family = AF_PACKET,
                                   .sll_protocol = htons(ETHERTYPE_IP),
                                   .sll_ifindex = (int)if_nametoindex(peer) };

    if (fd < 0 || !address.sll_ifindex ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ TAP_BUFFER_BYTES }, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "open a packet socket");
    *out_fd = fd_move(&fd);
    return 0;
}
