openapi: 3.1.0
info:
  title: Foreshock deposit decisions
  version: 0.1.0
  description: |
    The wire contract that the SDK and its sandbox are held to. A verdict exists only in the
    body of a 200. Anything else, and no answer at all, means that the deposit is held.

    This file was written from the service's fail-closed client contract, which names only part
    of the wire. What that contract doesn't state is marked `x-assumed: true`.
security:
  - bearer: []
paths:
  /v1/decide/deposit:
    post:
      operationId: decideDeposit
      summary: Decide whether one deposit may be credited
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          description: |
            The service keeps one verdict for each key, and replays it. The SDK sends `dep-` and
            the hex SHA-256 of `deposit_ref`, then `-r1`, `-r2` and so on to ask afresh.
          x-rounds: { x-assumed: true, description: A new key gets a new screening. }
          schema:
            x-assumed: true
            type: string
            pattern: "^[!-~]{1,255}$"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Deposit" }
            examples:
              deposit: { $ref: "#/components/examples/deposit" }
      responses:
        "200":
          description: A verdict. A screening that was degraded still gives one, which is HOLD.
          headers:
            Idempotency-Replayed: { $ref: "#/components/headers/Replayed" }
            Foreshock-Coverage-Health: { $ref: "#/components/headers/CoverageHealth" }
            X-Request-ID: { $ref: "#/components/headers/RequestId" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Verdict" }
              examples:
                credit: { $ref: "#/components/examples/credit" }
                reject: { $ref: "#/components/examples/reject" }
                risk_hold: { $ref: "#/components/examples/risk_hold" }
                low_risk_hold: { $ref: "#/components/examples/low_risk_hold" }
                unnamed_credit: { $ref: "#/components/examples/unnamed_credit" }
                unpooled_reject: { $ref: "#/components/examples/unpooled_reject" }
                screening_degraded: { $ref: "#/components/examples/screening_degraded" }
                budget_exhausted: { $ref: "#/components/examples/budget_exhausted" }
                list_stale: { $ref: "#/components/examples/list_stale" }
                registry_entry_stale: { $ref: "#/components/examples/registry_entry_stale" }
                coverage_blind_spot: { $ref: "#/components/examples/coverage_blind_spot" }
                decision_timeout: { $ref: "#/components/examples/decision_timeout" }
                unknown_reason_credit: { $ref: "#/components/examples/unknown_reason_credit" }
                unknown_reason_hold: { $ref: "#/components/examples/unknown_reason_hold" }
                unknown_reason_reject: { $ref: "#/components/examples/unknown_reason_reject" }
                revoked_reason: { $ref: "#/components/examples/revoked_reason" }
                stale_reason: { $ref: "#/components/examples/stale_reason" }
        "400":
          description: The request is wrong. Hold and alert.
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                bad_request: { $ref: "#/components/examples/bad_request" }
        "401":
          description: The API key is missing or wrong. Hold and alert.
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                unauthorized: { $ref: "#/components/examples/unauthorized" }
        "403":
          description: The API key may not do this. It is no REJECT. Hold and alert.
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                forbidden: { $ref: "#/components/examples/forbidden" }
        "409":
          description: Hold and alert.
          x-meaning: { x-assumed: true, description: The key was used before with another body. }
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                conflict: { $ref: "#/components/examples/conflict" }
        "429":
          description: Too many requests. Hold and back off.
          headers:
            Retry-After: { $ref: "#/components/headers/RetryAfter" }
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                rate_limited: { $ref: "#/components/examples/rate_limited" }
        "500":
          description: An internal error. Hold, and try again with the same key.
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                internal_error: { $ref: "#/components/examples/internal_error" }
        "503":
          description: The service is unavailable. Hold, and try again with the same key.
          headers:
            Retry-After: { $ref: "#/components/headers/RetryAfter" }
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                unavailable: { $ref: "#/components/examples/unavailable" }
        "504":
          description: A gateway timed out. Hold, and try again with the same key.
          content:
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
              examples:
                gateway_timeout: { $ref: "#/components/examples/gateway_timeout" }
components:
  securitySchemes:
    bearer:
      x-assumed: true
      type: http
      scheme: bearer
  headers:
    Replayed:
      description: The verdict is the one stored for this key.
      schema: { type: string, enum: ["true"] }
    CoverageHealth:
      description: With `degraded`, the verdict stands, and the ledger records a blind spot.
      schema: { type: string, examples: [degraded] }
    RetryAfter:
      description: Seconds, or an HTTP date.
      schema: { type: string }
    RequestId:
      x-assumed: true
      description: Names this exchange to the vendor.
      schema: { type: string }
  schemas:
    Deposit:
      description: Further top-level fields are allowed.
      x-size: { x-assumed: true, description: At most 64 KiB. }
      type: object
      required: [deposit_ref]
      properties:
        deposit_ref:
          description: The ledger's own id for one creditable transfer.
          type: string
          minLength: 1
        network: { x-assumed: true, type: string }
        asset: { x-assumed: true, type: string }
        amount:
          x-assumed: true
          description: Exact, in the main unit, in plain notation. The SDK sends no trailing zeros.
          type: string
          pattern: "^([0-9]+(\\.[0-9]*)?|\\.[0-9]+)$"
        tx_hash: { x-assumed: true, type: string }
        transfer_index: { x-assumed: true, type: integer, minimum: 0 }
        from_address: { x-assumed: true, type: string }
        to_address: { x-assumed: true, type: string }
        memo: { x-assumed: true, type: string }
        customer_ref: { x-assumed: true, type: string }
    Verdict:
      type: object
      required: [verdict]
      properties:
        verdict: { type: string, enum: [CREDIT, HOLD, REJECT] }
        deposit_ref:
          x-assumed: true
          description: The request's own, echoed.
          type: [string, "null"]
        risk_level:
          description: The levels in the examples are made up.
          type: [string, "null"]
        pool:
          description: Where a rejected deposit goes. The pools in the examples are made up.
          type: [string, "null"]
        reason_codes:
          x-assumed: true
          description: The codes are the service's. The field's name is a guess.
          type: [array, "null"]
          items: { $ref: "#/components/schemas/ReasonCode" }
        reason_code:
          x-assumed: true
          description: The other guess at the field's name.
          anyOf: [{ $ref: "#/components/schemas/ReasonCode" }, { type: "null" }]
    ReasonCode:
      description: An open set. These six mean a transient degradation of the screening.
      type: string
      examples:
        - SCREENING_DEGRADED
        - BUDGET_EXHAUSTED
        - LIST_STALE
        - REGISTRY_ENTRY_STALE
        - COVERAGE_BLIND_SPOT
        - DECISION_TIMEOUT
    Problem:
      type: object
      properties:
        fail_closed_action:
          description: Restates the duty to hold. It is no verdict, and its absence changes nothing.
          type: string
          enum: [HOLD]
        title: { x-assumed: true, type: string }
        status: { x-assumed: true, type: integer }
        detail: { x-assumed: true, type: string }
  examples:
    deposit:
      value: { deposit_ref: dep_8f2c, network: ethereum, asset: USDC, amount: "250" }
    credit:
      value: { deposit_ref: dep_8f2c, verdict: CREDIT, risk_level: low, reason_codes: [] }
    reject:
      value:
        deposit_ref: dep_8f2c
        verdict: REJECT
        risk_level: severe
        pool: quarantine
    risk_hold:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, risk_level: high, reason_codes: [] }
    low_risk_hold:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, risk_level: low, reason_codes: [] }
    unnamed_credit:
      value: { verdict: CREDIT, risk_level: low, reason_codes: [] }
    unpooled_reject:
      value: { deposit_ref: dep_8f2c, verdict: REJECT, risk_level: severe }
    screening_degraded:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [SCREENING_DEGRADED] }
    budget_exhausted:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [BUDGET_EXHAUSTED] }
    list_stale:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [LIST_STALE] }
    registry_entry_stale:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [REGISTRY_ENTRY_STALE] }
    coverage_blind_spot:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [COVERAGE_BLIND_SPOT] }
    decision_timeout:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [DECISION_TIMEOUT] }
    unknown_reason_credit:
      value: { deposit_ref: dep_8f2c, verdict: CREDIT, risk_level: high, reason_codes: [NEW_RULE] }
    unknown_reason_hold:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, risk_level: high, reason_codes: [NEW_RULE] }
    unknown_reason_reject:
      value:
        deposit_ref: dep_8f2c
        verdict: REJECT
        risk_level: severe
        pool: quarantine
        reason_codes: [NEW_RULE]
    revoked_reason:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [REVOKED] }
    stale_reason:
      value: { deposit_ref: dep_8f2c, verdict: HOLD, reason_codes: [STALE] }
    bad_request:
      value: { title: Bad request, status: 400, fail_closed_action: HOLD }
    unauthorized:
      value: { title: Unauthorized, status: 401, fail_closed_action: HOLD }
    forbidden:
      value: { title: Forbidden, status: 403, fail_closed_action: HOLD }
    conflict:
      value: { title: The key was used with another body, status: 409, fail_closed_action: HOLD }
    rate_limited:
      value: { title: Too many requests, status: 429, fail_closed_action: HOLD }
    internal_error:
      value: { title: Internal error, status: 500, fail_closed_action: HOLD }
    unavailable:
      value: { title: Service unavailable, status: 503, fail_closed_action: HOLD }
    gateway_timeout:
      value: { title: Gateway timeout, status: 504, fail_closed_action: HOLD }

    # The rest break the contract on purpose, so no response refers to them.
    # A string stands for the body's raw text.
    unknown_verdict:
      value: { deposit_ref: dep_8f2c, verdict: MAYBE }
    revoked_verdict:
      value: { deposit_ref: dep_8f2c, verdict: REVOKED }
    stale_verdict:
      value: { deposit_ref: dep_8f2c, verdict: STALE }
    nested_reason_credit:
      value:
        deposit_ref: dep_8f2c
        verdict: CREDIT
        screening: { reason_codes: [SCREENING_DEGRADED] }
    nested_blind_spot:
      value:
        deposit_ref: dep_8f2c
        verdict: HOLD
        screening: { reason_codes: [COVERAGE_BLIND_SPOT] }
    corrupt_body:
      value: '{"verdict": "CREDIT", "risk_le'
    html_page:
      value: <html>CREDIT</html>
    duplicate_verdict:
      value: '{"verdict": "REJECT", "verdict": "CREDIT"}'
    other_deposit:
      value: '{"deposit_ref": "dep_of_someone_else", "verdict": "CREDIT"}'
