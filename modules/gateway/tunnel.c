#include "modules/gateway/tunnel.h"

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/list.h"
#include "runtime/base/text.h"
#include "runtime/loop/backoff.h"
#include "runtime/net/stream.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

#define UNSENT_MAX_BYTES (256 * 1024)
#define REDIAL_FIRST_MS 2
#define REDIAL_MAX_MS 500
/* Long after the job's own deadlines, by default, whose failures are the better explanation. */
#define JOIN_TIMEOUT_MS (6 * MINUTE_MS)
#define DRAIN_TIMEOUT_MS (2 * CHANNEL_RESUME_WINDOW_MS)

struct tunnel {
    LIST_ENTRY(tunnel) link;
    struct tunnels *tunnels;
    char *peer, *authority, *key;
    struct stream *local;
    struct h2_stream *remote;
    struct timer redial;
    struct timer deadline;        /* for joining; once released, for draining */
    struct link_watch link_state; /* until it has joined, if the peer is an introduced one */
    struct timer unreached;
    unsigned failures;
    size_t unconsumed; /* came from the peer, and has not reached the socket yet */
    bool joined, released;
};

static char *key_of(const char *peer, const char *authority)
{
    return xasprintf("%s %s", peer, authority);
}

static void stop_watching_link(struct tunnel *tunnel)
{
    link_watch_stop(&tunnel->link_state);
    timer_stop(&tunnel->unreached);
}

static void disconnect(struct tunnel *tunnel)
{
    if (map_get(&tunnel->tunnels->awaiting, tunnel->key) == tunnel)
        map_remove(&tunnel->tunnels->awaiting, tunnel->key);
    stream_free(MOVE(tunnel->local));
    h2_stream_free(MOVE(tunnel->remote));
    timer_stop(&tunnel->redial);
    timer_stop(&tunnel->deadline);
    stop_watching_link(tunnel);
}

static void tunnel_free(struct tunnel *tunnel)
{
    disconnect(tunnel);
    LIST_REMOVE(tunnel, link);
    tunnel->tunnels->on_change(tunnel->tunnels->arg, tunnel->peer);
    free(tunnel->peer);
    free(tunnel->authority);
    free(tunnel->key);
    free(tunnel);
}

static void on_local_input(void *arg)
{
    struct tunnel *tunnel = arg;
    struct buf *input = stream_input(tunnel->local);

    if (tunnel->remote) {
        h2_write(tunnel->remote, buf_data(input), input->length);
        stream_pause(tunnel->local, h2_unsent(tunnel->remote) >= UNSENT_MAX_BYTES);
    }
    buf_clear(input);
}

static void on_local_drain(void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->remote)
        h2_consume(tunnel->remote, tunnel->unconsumed);
    tunnel->unconsumed = 0;
}

static void on_local_end(void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->remote)
        h2_finish(tunnel->remote);
}

/* A reset could overtake the engine's last bytes, so the stream is ended in order instead. */
static void on_local_close(void *arg, UNUSED const struct error *err)
{
    struct tunnel *tunnel = arg;

    stream_free(MOVE(tunnel->local));
    on_local_drain(tunnel);
    on_local_end(tunnel);
}

static void on_remote_data(void *arg, const uint8_t *bytes, size_t length)
{
    struct tunnel *tunnel = arg;

    tunnel->unconsumed += length;
    if (tunnel->local)
        stream_write(tunnel->local, bytes, length);
    else
        on_local_drain(tunnel);
}

static void on_remote_end(void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->local)
        stream_finish(tunnel->local);
}

static void on_remote_sent(void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->local && h2_unsent(tunnel->remote) < UNSENT_MAX_BYTES)
        stream_pause(tunnel->local, false);
}

static void dial_later(struct tunnel *tunnel)
{
    h2_stream_free(MOVE(tunnel->remote));
    timer_start(&tunnel->redial, backoff_ms(tunnel->failures++, REDIAL_FIRST_MS, REDIAL_MAX_MS));
}

static void on_remote_close(void *arg, const struct error *err)
{
    struct tunnel *tunnel = arg;

    if (!tunnel->joined) {
        dial_later(tunnel);
    } else if (tunnel->released) {
        tunnel_free(tunnel);
    } else {
        h2_stream_free(MOVE(tunnel->remote));
        if (err)
            stream_free(MOVE(tunnel->local));
    }
}

static void join(struct tunnel *tunnel)
{
    tunnel->joined = true;
    stop_watching_link(tunnel);
    timer_stop(&tunnel->deadline);
    stream_pause(tunnel->local, false);
}

static void on_response(void *arg, int status)
{
    if (status == 200)
        join(arg);
    else
        dial_later(arg);
}

static const struct h2_stream_events remote_events = { .on_response = on_response,
                                                       .on_data = on_remote_data,
                                                       .on_end = on_remote_end,
                                                       .on_sent = on_remote_sent,
                                                       .on_close = on_remote_close };

static void on_deadline(void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->released)
        tunnel_free(tunnel);
    else
        disconnect(tunnel);
}

static void dial(void *arg)
{
    struct tunnel *tunnel = arg;
    struct h2_session *session =
        link_session(map_get(tunnel->tunnels->links, tunnel->peer), LANE_BULK);
    struct error err;

    if (!session ||
        h2_request(session, "CONNECT", tunnel->authority, NULL, &tunnel->remote, &err) < 0)
        dial_later(tunnel);
    else
        h2_listen(tunnel->remote, &remote_events, tunnel);
}

/* Job messages do not use an introduced peer's link, so nothing else would notice its absence. */
static void on_link(void *arg, const char *peer)
{
    struct tunnel *tunnel = arg;

    if (!text_equal(peer, tunnel->peer))
        return;
    if (peers_link_is_up(tunnel->tunnels->node->peers, peer))
        timer_stop(&tunnel->unreached);
    else if (!timer_is_running(&tunnel->unreached))
        timer_start(&tunnel->unreached, TUNNEL_UNREACHED_TIMEOUT_MS);
}

struct tunnel *tunnel_open(struct tunnels *tunnels, const struct tunnel_spec *spec, int fd)
{
    static const struct stream_events local_events = { .on_input = on_local_input,
                                                       .on_drain = on_local_drain,
                                                       .on_end = on_local_end,
                                                       .on_close = on_local_close };
    struct tunnel *tunnel = NEW(struct tunnel);

    *tunnel = (struct tunnel){ .tunnels = tunnels,
                               .peer = xstrdup(spec->peer),
                               .authority = xasprintf("%s.tunnel:1", spec->name) };
    tunnel->key = key_of(tunnel->peer, tunnel->authority);
    tunnel->local = stream_new(tunnels->node->loop, fd, NULL, &local_events, tunnel);
    stream_pause(tunnel->local, true);
    timer_init(&tunnel->redial, tunnels->node->loop, dial, tunnel);
    timer_init(&tunnel->deadline, tunnels->node->loop, on_deadline, tunnel);
    timer_start(&tunnel->deadline, JOIN_TIMEOUT_MS);
    LIST_INSERT_HEAD(&tunnels->all, tunnel, link);
    if (peer_role_of(store_live(tunnels->node->store), spec->peer) == PEER_INTRODUCED) {
        timer_init(&tunnel->unreached, tunnels->node->loop, on_deadline, tunnel);
        link_watch_start(&tunnel->link_state, tunnels->node->peers, on_link, tunnel);
        on_link(tunnel, spec->peer);
    }
    tunnels->on_change(tunnels->arg, spec->peer);
    if (spec->dials)
        dial(tunnel);
    else
        map_put(&tunnels->awaiting, tunnel->key, tunnel);
    return tunnel;
}

void tunnel_close(struct tunnel *tunnel, bool drain)
{
    if (!drain || !tunnel->joined || !tunnel->remote) {
        tunnel_free(tunnel);
        return;
    }
    tunnel->released = true;
    timer_start(&tunnel->deadline, DRAIN_TIMEOUT_MS);
}

void tunnel_serve(struct tunnels *tunnels, const char *peer, struct h2_stream *stream,
                  const struct http_head *head)
{
    AUTO(memory_release) char *key = key_of(peer, head->authority);
    struct tunnel *tunnel =
        text_equal(head->method, "CONNECT") ? map_remove(&tunnels->awaiting, key) : NULL;

    if (!tunnel) {
        h2_stream_free(stream);
        return;
    }
    tunnel->remote = stream;
    h2_listen(stream, &remote_events, tunnel);
    h2_respond(stream, 200);
    join(tunnel);
}

bool tunnels_need(const struct tunnels *tunnels, const char *peer)
{
    const struct tunnel *tunnel;

    LIST_FOREACH(tunnel, &tunnels->all, link)
        if (text_equal(tunnel->peer, peer))
            return true;
    return false;
}

void tunnels_release(struct tunnels *tunnels)
{
    LIST_FOREACH_REMOVABLE(tunnel, &tunnels->all, link)
        tunnel_free(tunnel);
    map_release(&tunnels->awaiting);
}
