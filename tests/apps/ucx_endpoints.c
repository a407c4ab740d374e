// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Usage: ucx_endpoints IPV4_ADDRESS COUNT
//
// Connects two of UCX's workers COUNT times, sends a message each time, and closes both ends. The
// workers then last until the input ends, so that what they still hold can be counted.
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { kPort = 13337 };

struct Ends {
  ucp_worker_h client;
  ucp_worker_h server;
  ucp_conn_request_h request;  // one that the server has yet to accept
};

static void check(ucs_status_t status, const char* action) {
  if (status == UCS_OK) return;
  (void)fprintf(stderr, "ucx_endpoints: cannot %s: %s\n", action, ucs_status_string(status));
  exit(EXIT_FAILURE);
}

static void progress(const struct Ends* ends) {
  ucp_worker_progress(ends->client);
  ucp_worker_progress(ends->server);
}

static void complete(const struct Ends* ends, ucs_status_ptr_t operation, const char* action) {
  if (!UCS_PTR_IS_PTR(operation)) {
    check(UCS_PTR_STATUS(operation), action);
    return;
  }
  while (ucp_request_check_status(operation) == UCS_INPROGRESS) progress(ends);
  check(ucp_request_check_status(operation), action);
  ucp_request_free(operation);
}

static void note_request(ucp_conn_request_h request, void* ends) {
  ((struct Ends*)ends)->request = request;
}

// The end that closes second learns here that its peer has gone, which is no failure.
static void ignore_departure(void* argument, ucp_ep_h endpoint, ucs_status_t status) {
  (void)argument;
  (void)endpoint;
  if (status != UCS_ERR_CONNECTION_RESET) check(status, "stay connected");
}

static ucp_ep_h make_endpoint(ucp_worker_h worker, ucp_ep_params_t parameters) {
  parameters.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler.cb = ignore_departure;
  ucp_ep_h endpoint = NULL;
  check(ucp_ep_create(worker, &parameters, &endpoint), "make an endpoint");
  return endpoint;
}

static void connect_send_and_close(struct Ends* ends, ucs_sock_addr_t address, long number) {
  ucp_ep_h calling = make_endpoint(
      ends->client,
      (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                        .sockaddr = address});
  while (!ends->request) progress(ends);
  ucp_ep_h serving =
      make_endpoint(ends->server, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                                    .conn_request = ends->request});
  ends->request = NULL;

  const ucp_request_param_t defaults = {0};
  long received = -1;
  complete(ends, ucp_tag_send_nbx(calling, &number, sizeof(number), 0, &defaults), "send");
  complete(ends, ucp_tag_recv_nbx(ends->server, &received, sizeof(received), 0, 0, &defaults),
           "receive");
  check(received == number ? UCS_OK : UCS_ERR_IO_ERROR, "receive what was sent");

  complete(ends, ucp_ep_close_nbx(calling, &defaults), "close the client's end");
  const ucp_request_param_t without_flush = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                             .flags = UCP_EP_CLOSE_FLAG_FORCE};
  complete(ends, ucp_ep_close_nbx(serving, &without_flush), "close the server's end");
}

int main(int argc, char** argv) {
  struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(kPort)};
  const long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
  if (count < 1 || inet_pton(AF_INET, argv[1], &ipv4.sin_addr) != 1) {
    (void)fputs("Usage: ucx_endpoints IPV4_ADDRESS COUNT\n", stderr);
    return 2;
  }
  const ucs_sock_addr_t address = {(const struct sockaddr*)&ipv4, sizeof(ipv4)};

  ucp_context_h context = NULL;
  const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
  check(ucp_init(&features, NULL, &context), "start UCX");
  struct Ends ends = {0};
  const ucp_worker_params_t defaults = {0};
  check(ucp_worker_create(context, &defaults, &ends.client), "make a worker");
  check(ucp_worker_create(context, &defaults, &ends.server), "make a worker");
  ucp_listener_h listener = NULL;
  const ucp_listener_params_t listening = {
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = address,
      .conn_handler = {note_request, &ends}};
  check(ucp_listener_create(ends.server, &listening, &listener), "listen");

  for (long number = 0; number < count; ++number) connect_send_and_close(&ends, address, number);
  printf("UCX %s closed %ld connections; waiting\n", ucp_get_version_string(), count);
  (void)fflush(stdout);

  // UCX destroys a QP when it makes progress after that QP's last event, which may come late.
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (poll(&input, 1, 1) == 0) progress(&ends);

  ucp_listener_destroy(listener);
  ucp_worker_destroy(ends.client);
  ucp_worker_destroy(ends.server);
  ucp_cleanup(context);
  return EXIT_SUCCESS;
}
