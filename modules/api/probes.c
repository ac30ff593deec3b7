#include "modules/api/probes.h"

#include "modules/api/routes.h"
#include "runtime/module/manager.h"
#include "runtime/resource/kinds.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

static void respond_ready(struct node *node, struct http_request *request)
{
    AUTO(json_release) json_t *modules = manager_describe(node->manager);
    AUTO(buf_release) struct buf text = { 0 };

    JSON_FOREACH(module, modules) {
        const char *state = json_get_text(module, "state"),
                   *reason = json_get_text(module, "reason");

        if (!text_equal(state, "running"))
            buf_printf(&text, "not ready: %s is %s%s%s\n", json_get_text(module, "name"), state,
                       reason ? ": " : "", reason ? reason : "");
    }
    if (manager_hold_reason(node->manager))
        buf_printf(&text, "not ready: %s\n", manager_hold_reason(node->manager));
    http_respond_text(request, text.length ? 503 : 200, text.length ? buf_text(&text) : "ok\n");
}

void probes_handle(void *arg, struct http_request *request)
{
    if (text_equal(http_path(request), "/healthz"))
        http_respond_text(request, 200, "ok\n");
    else if (text_equal(http_path(request), "/readyz"))
        respond_ready(arg, request);
    else
        http_respond_text(request, 404, "this is Sotto's probe port: /healthz and /readyz\n");
}

static void begin_metric(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_handle(void *arg, struct http_request *request)
{
    const struct node *node = arg;
    const struct docs *live = store_live(node->store);
    AUTO(buf_release) struct buf out = { 0 };

    if (!text_equal(http_path(request), "/metrics")) {
        http_respond_text(request, 404, "this is Sotto's metrics port: /metrics\n");
        return;
    }
    begin_metric(&out, "sotto_ready", "gauge", "1 while every module is running.");
    buf_printf(&out, "sotto_ready %d\n", manager_is_ready(node->manager));
    begin_metric(&out, "sotto_controllers_restarts_total", "counter",
                 "Times that the controllers child has been started again.");
    buf_printf(&out, "sotto_controllers_restarts_total %u\n", node->controllers.restarts);
    begin_metric(&out, "sotto_jobs_open", "gauge", "Jobs that have not finished on this node.");
    buf_printf(&out, "sotto_jobs_open %zu\n", docs_of_kind(live, KIND_JOB)->count);
    begin_metric(&out, "sotto_link_up", "gauge",
                 "1 while the link to a peer is up. Idle links are left out.");
    DOCS_FOREACH(peer, docs_of_kind(live, KIND_PEER))
        if (peer_role_of(live, peer->id) != PEER_ROLE_COUNT && !peer_is_idle(node, peer->id))
            buf_printf(&out, "sotto_link_up{peer=\"%s\"} %d\n", peer->id,
                       peers_link_is_up(node->peers, peer->id));
    http_respond(request, 200, "text/plain; version=0.0.4", buf_data(&out), out.length);
}
