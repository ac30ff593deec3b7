#include "tests/support/proxy.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "runtime/net/listener.h"
#include "runtime/net/socket.h"
#include "tests/support/wire.h"

#define SETTLE_TURNS 50

struct crossing {
    struct proxy *proxy;
    struct bridge *bridge;
};

int loopback_listen(int *out_port)
{
    struct address address = { "127.0.0.1", 0 };
    struct error err;
    int fd = -1;

    assert_ok(listen_tcp(&address, &fd, &err));
    *out_port = address.port;
    return fd;
}

int loopback_connect(int port)
{
    struct sockaddr_in to = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
    AUTO(fd_release) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connect(fd, (struct sockaddr *)&to, sizeof to) < 0)
        return -1;
    fd_set_nonblocking(fd);
    socket_disable_delay(fd);
    return fd_move(&fd);
}

static void on_head(void *arg, const struct http_head *head)
{
    struct party *party = arg;

    assert_int_equal(party->answer.status, 0);
    if (head->status < 200) {
        party->interim_status = head->status;
        return;
    }
    party->answer = *head;
    party->answer.fields = (struct http_fields){ 0 };
    http_fields_copy(&party->answer.fields, &head->fields);
}

static void on_data(void *arg, const uint8_t *bytes, size_t length)
{
    struct party *party = arg;

    assert_false(party->has_ended || party->is_aborted);
    buf_append(&party->body, bytes, length);
}

static void on_end(void *arg, const struct http_fields *trailers)
{
    struct party *party = arg;

    assert_false(party->has_ended || party->is_aborted);
    party->has_ended = true;
    http_fields_copy(&party->trailers, trailers);
}

static void on_abort(void *arg, const struct error *err)
{
    struct party *party = arg;

    assert_false(party->is_aborted);
    party->is_aborted = true;
    party->err = *err;
}

static const struct leg_events recording = {
    .on_head = on_head, .on_data = on_data, .on_end = on_end, .on_abort = on_abort
};

static void party_release(struct party *party)
{
    leg_free(party->leg);
    http_head_release(&party->answer);
    buf_release(&party->body);
    http_fields_release(&party->trailers);
}

void party_write_pattern(struct party *party, size_t offset, size_t length)
{
    AUTO(buf_release) struct buf bytes = { 0 };

    pattern_append(&bytes, offset, length);
    leg_write(party->leg, buf_data(&bytes), length);
}

static void on_bridged(void *arg, struct leg *unserved, const struct error *err)
{
    struct crossing *crossing = arg;
    struct proxy *proxy = crossing->proxy;

    crossing->bridge = NULL;
    ++*(unserved ? &proxy->unserved : err ? &proxy->failed : &proxy->finished);
    if (unserved)
        leg_answer(unserved, 503, err->message);
}

static void on_proxy_request(void *arg, struct leg *leg, const char *tunnel)
{
    struct proxy *proxy = arg;
    struct crossing **slot = &proxy->crossings[proxy->requests++ % PROXY_MAX_PARTIES];

    assert_true(!*slot || !(*slot)->bridge);
    free(*slot);
    *slot = NEW(struct crossing);
    text_copy(proxy->tunnel, sizeof proxy->tunnel, tunnel ? tunnel : "");
    http_fields_set(&leg_request(leg)->fields, "X-Source", "proxy");
    **slot = (struct crossing){ proxy, bridge_to_pool(leg, proxy->pool, on_bridged, *slot) };
}

static int on_connect(UNUSED void *arg, const struct http_head *request)
{
    return text_equal(request->authority, "forbidden:80") ? 407 : 200;
}

static void on_backend_request(void *arg, struct leg *leg, UNUSED const char *tunnel)
{
    struct proxy *proxy = arg;
    struct party *party = &proxy->served[proxy->served_count++];

    assert_true(proxy->served_count <= PROXY_MAX_PARTIES);
    party->leg = leg;
    leg_listen(leg, &recording, party);
}

static void *dial(void *arg, int port, dial_done_fn *done, void *done_arg)
{
    struct proxy *proxy = arg;

    proxy->dials += port == proxy->backend_port;
    return dial_start(proxy->loop, &(struct address){ "127.0.0.1", port }, done, done_arg);
}

static void cancel_dial(void *arg)
{
    dial_cancel(arg);
}

struct proxy *proxy_new(bool client_is_h2, bool backend_is_h2)
{
    struct proxy *proxy = NEW(struct proxy);
    struct loop *loop = proxy->loop = test_loop();
    struct rlimit files;

    signal(SIGPIPE, SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    proxy->fd = loopback_listen(&proxy->port);
    proxy->backend_fd = loopback_listen(&proxy->backend_port);
    proxy->front =
        front_new(&(struct front_spec){ loop, proxy->fd, on_proxy_request, on_connect, proxy });
    proxy->pool = pool_new(
        &(struct pool_spec){ loop, backend_is_h2, dial, cancel_dial, proxy, proxy->backend_port });
    proxy->client =
        pool_new(&(struct pool_spec){ loop, client_is_h2, dial, cancel_dial, proxy, proxy->port });
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    pool_free(proxy->client);
    front_free(proxy->backend);
    front_free(proxy->front);
    for (size_t i = 0; i < PROXY_MAX_PARTIES; i++) {
        if (proxy->crossings[i])
            bridge_cancel(proxy->crossings[i]->bridge);
        free(proxy->crossings[i]);
        party_release(&proxy->served[i]);
        party_release(&proxy->asking[i]);
    }
    for (size_t i = 0; i < proxy->socket_count; i++)
        fd_release(&proxy->sockets[i]);
    pool_free(proxy->pool);
    fd_release(&proxy->fd);
    fd_release(&proxy->backend_fd);
    loop_free(proxy->loop);
    free(proxy);
}

void proxy_serve(struct proxy *proxy)
{
    proxy->backend = front_new(
        &(struct front_spec){ proxy->loop, proxy->backend_fd, on_backend_request, NULL, proxy });
}

struct party *proxy_ask(struct proxy *proxy, const char *method, struct http_head *request)
{
    struct party *party = &proxy->asking[proxy->asked_count++];

    assert_true(proxy->asked_count <= PROXY_MAX_PARTIES);
    text_copy(request->method, sizeof request->method, method);
    text_copy(request->authority, sizeof request->authority, "example.svc");
    if (!request->path)
        request->path = xstrdup("/");
    party->leg = pool_open(proxy->client, request);
    leg_listen(party->leg, &recording, party);
    run_until(proxy->loop, leg_is_open(party->leg) || party->is_aborted);
    http_head_release(request);
    return party;
}

struct party *proxy_served(struct proxy *proxy, size_t index)
{
    run_until(proxy->loop, proxy->served_count > index);
    return &proxy->served[index];
}

static int keep_socket(struct proxy *proxy, int fd)
{
    assert_true(fd >= 0 && proxy->socket_count < PROXY_MAX_PARTIES);
    socket_disable_delay(fd);
    return proxy->sockets[proxy->socket_count++] = fd;
}

int proxy_connect(struct proxy *proxy)
{
    return keep_socket(proxy, loopback_connect(proxy->port));
}

int proxy_accept(struct proxy *proxy)
{
    int fd;

    run_until(proxy->loop,
              (fd = accept4(proxy->backend_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0);
    return keep_socket(proxy, fd);
}

void proxy_close_socket(struct proxy *proxy, int fd)
{
    for (size_t i = 0; i < proxy->socket_count; i++)
        if (proxy->sockets[i] == fd)
            fd_release(&proxy->sockets[i]);
}

/* Whether there is nothing more to send, or no way to. */
static bool send_some(int fd, const char **text)
{
    ssize_t count = send(fd, *text, strlen(*text), 0);

    *text += MAX(count, 0);
    return !**text || (count < 0 && errno != EAGAIN);
}

void proxy_send(struct proxy *proxy, int fd, const char *text)
{
    run_until(proxy->loop, send_some(fd, &text));
}

/* Whether `out` has all of `text`, or has strayed from it. */
static bool receive_some(int fd, struct buf *out, const char *text)
{
    size_t wanted = strlen(text) - out->length;
    ssize_t count = recv(fd, buf_reserve(out, wanted), wanted, 0);

    buf_commit(out, (size_t)MAX(count, 0));
    return count == 0 || out->length == strlen(text) || !text_starts_with(text, buf_text(out));
}

void proxy_expect(struct proxy *proxy, int fd, const char *text)
{
    AUTO(buf_release) struct buf got = { 0 };

    run_until(proxy->loop, receive_some(fd, &got, text));
    assert_string_equal(buf_text(&got), text);
}

bool proxy_read_rest(struct proxy *proxy, int fd, struct buf *out)
{
    run_until(proxy->loop, (errno = 0, !wire_read(fd, out)));
    return errno != ECONNRESET;
}

void proxy_expect_close(struct proxy *proxy, int fd)
{
    AUTO(buf_release) struct buf rest = { 0 };

    proxy_read_rest(proxy, fd, &rest);
    assert_string_equal(buf_text(&rest), "");
}

void proxy_settle(struct proxy *proxy)
{
    for (int i = 0; i < SETTLE_TURNS; i++)
        loop_step(proxy->loop, 0);
}
