/* Stands in for Triton's backends: it accepts every model, and answers with no outputs. */

enum { KIND_MODEL = 3, RESPONSE_FINAL = 1, RELEASE_ALL = 1 };

void *TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
    void *attributes, int kind, unsigned long count, const unsigned long *ids, unsigned long n);
void *TRITONBACKEND_ResponseNew(void **response, void *request);
void *TRITONBACKEND_ResponseSend(void *response, unsigned flags, void *error);
void *TRITONBACKEND_RequestRelease(void *request, unsigned flags);

/* A model with no instance_group gets the one kind that needs no GPU. */
void *TRITONBACKEND_GetBackendAttribute(void *backend, void *attributes) {
  return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(attributes, KIND_MODEL, 1, 0, 0);
}

/* A model's warm-up waits for these answers. */
void *TRITONBACKEND_ModelInstanceExecute(void *instance, void **requests, unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    void *response;
    TRITONBACKEND_ResponseNew(&response, requests[i]);
    TRITONBACKEND_ResponseSend(response, RESPONSE_FINAL, 0);
    TRITONBACKEND_RequestRelease(requests[i], RELEASE_ALL);
  }
  return 0;
}
