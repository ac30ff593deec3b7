#include "modules/api/routes.h"

#include "runtime/base/text.h"

/* Paths outside /sotto/, and all the codes, are Kuscia's. */
/* clang-format off */
static const struct api_route routes[] = {
    { "/healthZ",                11101, NULL,                    route_health },
    { "/api/v1/job/create",      11201, gather_job,              route_job_create },
    { "/api/v1/job/stop",        11205, gather_job,              route_job_stop },
    { "/api/v1/job/approve",     11206, gather_job,              route_job_approve },
    { "/api/v1/job/cancel",      11209, gather_job,              route_job_cancel },
    { "/sotto/v1/job/list",      11202, gather_jobs,             route_job_list },
    { "/sotto/v1/job/show",      11202, gather_job_and_parts,    route_job_show },
    { "/sotto/v1/job/log",       13200, gather_job,              route_job_log },
    { "/sotto/v1/status",        11101, NULL,                    route_status },
    { "/sotto/v1/peer/invite",   11300, NULL,                    route_peer_invite },
    { "/sotto/v1/peer/join",     11300, NULL,                    route_peer_join },
    { "/sotto/v1/peer/list",     11301, NULL,                    route_peer_list },
    { "/sotto/v1/peer/remove",   11304, NULL,                    route_peer_remove },
    { "/sotto/v1/data/upload",   11500, gather_table,            route_data_upload,   true, true },
    { "/sotto/v1/data/remove",   11501, gather_table,            route_data_remove,   true },
    { "/sotto/v1/data/show",     11502, gather_table,            route_data_show,     true },
    { "/sotto/v1/data/download", 11502, gather_table,            route_data_download, true },
    { "/sotto/v1/data/list",     11503, gather_tables,           route_data_list,     true },
    { "/sotto/v1/grant/create",  11700, gather_table_and_grants, route_grant_create,  true },
    { "/sotto/v1/grant/list",    11702, gather_grants,           route_grant_list,    true },
    { "/sotto/v1/grant/revoke",  11703, gather_grant,            route_grant_revoke,  true },
};
/* clang-format on */

const struct api_route *api_route_find(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (text_equal(routes[i].path, path))
            return &routes[i];
    return NULL;
}
