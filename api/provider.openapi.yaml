openapi: 3.1.0
info:
  title: Foreshock provider
  version: 0.5.0
  description: |
    Runs a handler at most once for each key. Under `foreshock serve`, the payload is a deposit's
    fields with an optional `round`, and the result is the decision's audit record. Credit on
    `result.verdict`, never on `outcome`. One deposit that is sent under two keys can get two
    CREDITs, so credit it once, under a unique constraint on its `deposit_ref`. A stored
    result never changes, so check its `replayed` and `decided_at` before you credit.

    `foreshock serve` answers a new deposit whose `from_address` is missing or blank with
    DEFINED_FAILURE, 422 and NO_SENDER, unless it runs with `--no-require-sender`.

    A request body is strict JSON of 64 KiB at most, nested 128 levels at most. It must arrive
    within 10 seconds, or the answer is UNKNOWN_OUTCOME with the status 408.
security:
  - bearer: []
paths:
  /health/live:
    get:
      operationId: live
      summary: Whether the process is alive
      security: []
      responses:
        "200": { $ref: "#/components/responses/Health" }
  /health/ready:
    get:
      operationId: ready
      summary: Whether the store takes writes
      description: Under `foreshock serve`, it is also 503 while the service refuses the API key.
      security: []
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "503": { $ref: "#/components/responses/Health" }
  /v1/executions:
    post:
      operationId: execute
      summary: Run one call, or replay its stored outcome
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          schema: { $ref: "#/components/schemas/Key" }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [payload]
              additionalProperties: false
              properties:
                payload:
                  description: The key is bound to this value's raw bytes, white space included.
                  type: object
                  minProperties: 1
            example:
              payload: { deposit_ref: dep_8f2c, asset: USDC, amount: "250.00", from_address: "0x71c7" }
      responses:
        "200": { $ref: "#/components/responses/Succeeded" }
        "202": { $ref: "#/components/responses/Unknown" }
        "401": { $ref: "#/components/responses/Refused" }
        4XX: { $ref: "#/components/responses/FailedOrRefused" }
        5XX: { $ref: "#/components/responses/Failed" }
  /v1/reconciliations:
    post:
      operationId: reconcile
      summary: Read what became of a key, and change nothing
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [providerIdempotencyKey]
              additionalProperties: false
              properties:
                providerIdempotencyKey: { $ref: "#/components/schemas/Key" }
      responses:
        "200": { $ref: "#/components/responses/Succeeded" }
        "202": { $ref: "#/components/responses/Unknown" }
        "401": { $ref: "#/components/responses/Refused" }
        4XX: { $ref: "#/components/responses/FailedOrRefused" }
        "503":
          description: |
            A writable primary has proved that the key was never accepted, or the key's stored
            failure has this status.
          headers: &headers
            X-Request-ID:
              description: New for each response.
              required: true
              schema: { type: string }
            Cache-Control:
              required: true
              schema: { type: string, const: no-store }
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/RetryableBeforeAccept"
                  - $ref: "#/components/schemas/DefinedFailure"
        5XX: { $ref: "#/components/responses/Failed" }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  responses:
    Health:
      description: The HTTP status is the answer.
      headers: *headers
      content:
        application/json:
          schema:
            type: object
            required: [status]
            properties:
              status: { type: string }
    Succeeded:
      description: The work is done, and its result is committed.
      headers: *headers
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Succeeded" }
    Unknown:
      description: The work may be running, done or lost, or the store can't say. Reconcile.
      headers: *headers
      content:
        application/json:
          schema: { $ref: "#/components/schemas/UnknownOutcome" }
    Refused:
      description: The token is missing or wrong. This says nothing about the key.
      headers: *headers
      content:
        application/json:
          schema: { $ref: "#/components/schemas/UnknownOutcome" }
    FailedOrRefused:
      description: |
        DEFINED_FAILURE is the handler's own failure, a key that was used with another payload
        (409), or a bad execution request (400, 413, 415) for a key that was never accepted.
        UNKNOWN_OUTCOME is any other refusal of a request, and says nothing about the work.
      headers: *headers
      content:
        application/json:
          schema:
            oneOf:
              - $ref: "#/components/schemas/DefinedFailure"
              - $ref: "#/components/schemas/UnknownOutcome"
    Failed:
      description: The handler's own failure.
      headers: *headers
      content:
        application/json:
          schema: { $ref: "#/components/schemas/DefinedFailure" }
  schemas:
    Key:
      type: string
      pattern: "^[ -~]{1,255}$"
    ErrorCode:
      type: string
      minLength: 1
      maxLength: 64
    Succeeded:
      type: object
      required: [outcome, correlationId, result]
      additionalProperties: false
      properties:
        outcome: { const: SUCCEEDED }
        correlationId: { type: string }
        result: { type: object, description: 1 MiB at most. }
    DefinedFailure:
      type: object
      required: [outcome, errorCode, httpStatus]
      additionalProperties: false
      properties:
        outcome: { const: DEFINED_FAILURE }
        correlationId: { type: string }
        errorCode: { $ref: "#/components/schemas/ErrorCode" }
        httpStatus: { type: integer, minimum: 400, maximum: 599, description: The HTTP status. }
    UnknownOutcome:
      type: object
      required: [outcome]
      additionalProperties: false
      properties:
        outcome: { const: UNKNOWN_OUTCOME }
        correlationId: { type: string }
        errorCode: { $ref: "#/components/schemas/ErrorCode" }
    RetryableBeforeAccept:
      type: object
      required: [outcome]
      additionalProperties: false
      properties:
        outcome: { const: RETRYABLE_BEFORE_ACCEPT }
