#define LOG_MODULE "gateway"
#include "modules/gateway/tether.h"

#include "modules/gateway/claim.h"
#include "modules/gateway/cord.h"
#include "modules/gateway/link.h"
#include "runtime/base/alloc.h"
#include "runtime/log/log.h"
#include "runtime/loop/backoff.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

#define REDIAL_FIRST_MS 10
#define REDIAL_MAX_MS 1000

struct tether {
    struct mesh *mesh;
    struct node *node;
    json_t *claim;
    struct plug *plug;
    struct cord *cord;
    struct timer redial;
    unsigned failures;
    bool is_ready, has_joined, has_left;
    struct error why_not; /* while it has a cord, and has not joined */
};

static void tether_free(void *arg)
{
    struct tether *tether = arg;

    cord_free(tether->cord);
    timer_stop(&tether->redial);
    json_decref(tether->claim);
    mesh_drop(tether->mesh);
    free(tether);
}

static void take_verdict(struct tether *tether, const uint8_t *bytes, size_t length)
{
    tether->has_joined = cord_read_verdict(bytes, length, &tether->why_not) == 0;
    tether->failures = 0;
    if (!tether->has_joined && tether->why_not.code == ERROR_REFUSED)
        log_warn(TAGS(.job = json_get_text(tether->claim, "job"),
                      .task = json_get_text(tether->claim, "alias")),
                 "a replica cannot reach other machines: %s", tether->why_not.message);
    mesh_wake(tether->mesh);
}

static bool on_frame(void *arg, unsigned type, const uint8_t *bytes, size_t length)
{
    struct tether *tether = arg;

    if (type == CORD_VERDICT)
        take_verdict(tether, bytes, length);
    else if (type != CORD_PACKET)
        return false;
    else if (tether->plug)
        plug_receive(tether->plug, bytes, length);
    return tether->has_joined || !tether->has_left;
}

static void dial_later(struct tether *tether)
{
    timer_start(&tether->redial, backoff_ms(tether->failures++, REDIAL_FIRST_MS, REDIAL_MAX_MS));
}

static void on_close(void *arg)
{
    struct tether *tether = arg;

    if (tether->has_left) {
        plug_set_uplink(tether->plug, NULL);
        tether_free(tether);
        return;
    }
    cord_free(MOVE(tether->cord));
    tether->has_joined = false;
    dial_later(tether);
}

static void send_readiness(const struct tether *tether)
{
    cord_send(tether->cord, CORD_READY, &(uint8_t){ tether->is_ready }, 1);
}

static void dial(void *arg)
{
    static const struct cord_events events = { on_frame, on_close };
    struct tether *tether = arg;
    struct link *link = map_get(tether->mesh->meshes->links, tether->node->config->domain);
    struct h2_session *session = link_session(link, LANE_BULK);
    struct h2_stream *stream;
    struct error ignored;

    if (!session || h2_request(session, "CONNECT", CORD_AUTHORITY, NULL, &stream, &ignored) < 0) {
        dial_later(tether);
        return;
    }
    error_set(&tether->why_not, ERROR_UNAVAILABLE, "the home has not answered yet");
    tether->cord = cord_new(stream, &events, tether);
    cord_send_json(tether->cord, CORD_CLAIM, tether->claim);
    send_readiness(tether);
}

static bool send_packet(void *arg, const struct packet *packet)
{
    struct tether *tether = arg;

    if (tether->has_joined)
        cord_send_packet(tether->cord, packet);
    return tether->has_joined;
}

struct tether *tether_new(const struct member *member, struct plug *plug)
{
    struct meshes *meshes = member->mesh->meshes;
    const struct docs *live = store_live(meshes->node->store);

    if (!peer_self_is_worker(live, meshes->node->config->domain))
        return NULL;

    struct tether *tether = NEW(struct tether);
    *tether = (struct tether){ .mesh = mesh_hold(meshes, member->mesh->digest.text),
                               .node = meshes->node,
                               .claim = claim_new(live, member->description, member->address),
                               .plug = plug,
                               .is_ready = member->is_ready };
    timer_init(&tether->redial, meshes->node->loop, dial, tether);
    if (plug)
        plug_set_uplink(plug, &(struct plug_wire){ send_packet, tether_free, tether });
    dial(tether);
    return tether;
}

void tether_set_ready(struct tether *tether, bool ready)
{
    if (!tether || tether->is_ready == ready)
        return;
    tether->is_ready = ready;
    if (tether->cord)
        send_readiness(tether);
}

int tether_check(const struct tether *tether, struct error *err)
{
    const char *home = tether->node->config->domain;

    if (tether->has_joined)
        return 0;
    if (tether->cord)
        return error_set(err, tether->why_not.code, "%s", tether->why_not.message);
    if (!map_get(tether->mesh->meshes->links, home))
        return error_set(err, ERROR_UNAVAILABLE, "the master has not introduced the home of %s",
                         home);
    if (peers_link_is_up(tether->node->peers, home))
        return error_set(err, ERROR_UNAVAILABLE, "the home has not answered yet");
    return error_set(err, ERROR_UNAVAILABLE, "the link to the home of %s is down: %s", home,
                     peers_link_problem(tether->node->peers, home));
}

void tether_leave(struct tether *tether)
{
    struct plug *plug = tether->plug;

    tether_set_ready(tether, false);
    tether->has_left = true;
    if (!plug || !tether->has_joined) {
        if (plug)
            plug_set_uplink(plug, NULL);
        tether_free(tether);
    }
    plug_retire(plug);
}
