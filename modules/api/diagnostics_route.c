#include "modules/api/metrics.h"
#include "modules/api/routes.h"

int route_diagnostics(struct api_request *request, UNUSED struct error *err)
{
    const struct config *config = request->node->config;
    AUTO(memory_release) char *file = config->file ? realpath(config->file, NULL) : NULL;
    AUTO(buf_release) struct buf settings = { 0 };
    AUTO(buf_release) struct buf metrics = { 0 };

    config_describe(config, &settings);
    metrics_write(request->api, &metrics);
    api_succeed(request,
                json_pack("{so so so*}", "settings", json_text(buf_text(&settings)), "metrics",
                          json_text(buf_text(&metrics)), "config_file", json_text(file)));
    return 0;
}
