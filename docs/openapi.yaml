openapi: 3.1.0
info:
  title: once-gateway
  version: "0.4.0"
  description: |
    The gateway's API for sending, for the Web channel, and for agents over HTTP. An error is application/problem+json,
    and its `detail` says what to fix.

    A request body is JSON in UTF-8. A body gets 400 if it has more than 64 levels of nesting, 250,000 values, or 4 MiB
    outside its strings. A body over 4 MiB gets 413.

    On /send and /runs, a body can be up to 32 MiB, and a text of more than 4,000,000 characters gets 400. On those paths,
    each process reads two bodies of over 64 KiB at a time. Up to 64 more requests wait for up to 20 s. Any others get 503
    with `Retry-After`.
servers: [{url: "http://127.0.0.1:8080"}]
security: [{bearer: []}]

paths:
  /send:
    post:
      operationId: send
      summary: Send a message to a chat or a person. The bearer token is `send.token`.
      parameters: [{$ref: "#/components/parameters/key"}, {$ref: "#/components/parameters/prefer"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              additionalProperties: false
              properties:
                to: {$ref: "#/components/schemas/Address"}
                text: {type: string}
                files: {$ref: "#/components/schemas/Files"}
                mention: {$ref: "#/components/schemas/Mention"}
                variables: {type: object, additionalProperties: {type: [string, integer]}, description: Values for the account's WhatsApp template.}
      responses:
        "200": {description: The send ended within the time in `Prefer`., content: &sent {application/json: {schema: {$ref: "#/components/schemas/Sent"}}}}
        "202": {description: The send is stored., content: *sent}
        default: {$ref: "#/components/responses/problem"}

  /webhooks/web/{account}:
    post:
      operationId: postMessage
      summary: Post a message to the bot on the Web channel. The bearer token is the account's `token`.
      parameters:
        - {$ref: "#/components/parameters/account"}
        - {$ref: "#/components/parameters/key"}
        - {$ref: "#/components/parameters/prefer"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [session, text]
              properties:
                session: {$ref: "#/components/schemas/Name"}
                sender: {$ref: "#/components/schemas/Name"}
                text: {type: string, minLength: 1}
                choice: {type: string, description: The id of the button that the sender tapped.}
      responses:
        "200": {description: The message finished within the time in `Prefer`., content: &progress {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}}
        "202": {description: The message is stored., content: *progress}
        default: {$ref: "#/components/responses/problem"}

  /webhooks/web/{account}/events:
    get:
      operationId: streamReplies
      summary: Stream a session's replies as server-sent events named `reply` and `preview`. The data of a `reply` is a ReplyEvent.
      parameters:
        - {$ref: "#/components/parameters/account"}
        - {$ref: "#/components/parameters/session"}
        - {name: after, in: query, schema: {type: integer}}
        - {name: Last-Event-ID, in: header, schema: {type: integer}}
      responses:
        "200": {description: The stream., content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/problem"}

  /webhooks/web/{account}/files/{id}:
    get:
      operationId: getFile
      summary: Download a file that the bot sent to this session.
      parameters:
        - {$ref: "#/components/parameters/account"}
        - {name: id, in: path, required: true, schema: {type: string}}
        - {$ref: "#/components/parameters/session"}
      responses:
        "200": {description: The file's bytes., content: {application/octet-stream: {}, image/*: {}}}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/replies:
    post:
      operationId: reply
      summary: Reply without finishing the run, or send to the address in `to`. On every /runs path, the bearer token is `data.run.token`.
      parameters: &run [{$ref: "#/components/parameters/run"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                text: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                to: {$ref: "#/components/schemas/Address"}
                files: {$ref: "#/components/schemas/Files"}
                mention: {$ref: "#/components/schemas/Mention"}
                variables: {type: object, additionalProperties: {type: [string, integer]}, description: Values for the account's WhatsApp template.}
      responses: &taken
        "200": {description: The gateway has stored the request., content: {application/json: {schema: {type: object, maxProperties: 0}}}}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/actions:
    post:
      operationId: beginAction
      summary: Ask whether to perform an action. Perform it only if `call` is true. After a 403, 409 or 424, do not perform it.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                scope: {enum: [message, session, global], description: Required with a key.}
                idempotent: {type: boolean}
                shared: {type: boolean, description: "Whether this sender may have the result that another sender got for this key. If not, the response is 403."}
      responses:
        "200":
          description: If `call` is true, perform the action now. If `call` is false, the action has already been done.
          content:
            application/json:
              schema:
                type: object
                required: [id, call]
                additionalProperties: false
                properties:
                  id: {type: string}
                  call: {type: boolean}
                  token: {type: string, description: Present if `call` is true. The token is the same on every attempt at the action.}
                  result: {description: The stored result. Present if `call` is false.}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/actions/{id}:
    post:
      operationId: endAction
      summary: Report an action's outcome. Use `failed` only if the action certainly did not happen.
      parameters: [{$ref: "#/components/parameters/run"}, {name: id, in: path, required: true, schema: {type: string}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [state]
              additionalProperties: false
              properties:
                state: {enum: [done, failed, unknown]}
                result: {}
                retries: {type: integer, minimum: 0, maximum: 20, description: How many more times the action may be tried.}
      responses:
        "200":
          description: The outcome is recorded. If there is a `retry_after`, wait that many seconds and begin the action again.
          content:
            application/json:
              schema: {type: object, additionalProperties: false, properties: {retry_after: {type: number}}}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/reads:
    post:
      operationId: read
      summary: Remember a value that can change. When the message is posted again, this call returns the first value.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, value]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                value: {}
      responses:
        "200":
          description: The value to go on with.
          content:
            application/json:
              schema: {type: object, required: [value], additionalProperties: false, properties: {value: {}}}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/questions:
    post:
      operationId: ask
      summary: Ask a question. If the response has `waiting`, stop. The gateway posts the message again when the answer comes.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties:
                text: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                approval: {type: boolean}
                choices: {type: array, items: {type: string}, maxItems: 25}
                by: {type: array, items: {type: string}, minItems: 1}
                to: {$ref: "#/components/schemas/Address"}
                timeout: {type: [string, number]}
                remind: {type: [string, number], description: "After this time, the question is shown once more if it is still open."}
      responses:
        "200":
          description: The answer, or `waiting` if there is no answer yet.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                properties:
                  waiting: {const: true}
                  approved: {type: boolean, description: Present for an approval. Decide by this field alone.}
                  answer: {type: [string, boolean], description: "The text of the answer. For an approval, the same value as `approved`."}
                  by: {type: string}
                  refused: {type: boolean, description: Present for an approval. True only if someone said no.}
                  reason: {type: string, description: "Present for an approval. The words that followed a no, if any."}
                  expired: {type: boolean, description: "No answer came, or an approval ended with neither a yes nor a no."}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/sleep:
    post:
      operationId: sleep
      summary: Sleep for a duration, or until a time. If the response has `waiting`, stop. The gateway posts the message again when the sleep ends.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                duration: {type: [string, number]}
                until: {type: string, format: date-time}
      responses:
        "200":
          description: An empty object if this sleep is over, and otherwise `waiting`.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                properties:
                  waiting: {const: true}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/history:
    post:
      operationId: history
      summary: Get the conversation before this message, oldest first. It includes what the bot sent to the chat from elsewhere.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false}
      responses:
        "200":
          description: The earlier messages. Their roles alternate.
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                properties:
                  messages:
                    type: array
                    items: {type: object, required: [role, content], properties: {role: {enum: [user, assistant]}, content: {type: string}}}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/call_person:
    post:
      operationId: call_person
      summary: Hand the conversation over to the account's desk. The run goes on.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {reason: {type: string}}}
      responses:
        "200":
          description: The conversation is not with the bot.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/problem"}

  /runs/{run}/finish:
    post:
      operationId: finish
      summary: End the run. With `error`, the message fails, and any action that has not ended becomes unknown.
      parameters: *run
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {reply: {type: [string, "null"]}, error: {type: string}}}
      responses: *taken

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    key: {name: Idempotency-Key, in: header, required: true, schema: {$ref: "#/components/schemas/Name"}}
    prefer: {name: Prefer, in: header, schema: {type: string, examples: [wait=30]}}
    account: {name: account, in: path, required: true, schema: {type: string}}
    session: {name: session, in: query, required: true, schema: {$ref: "#/components/schemas/Name"}}
    run: {name: run, in: path, required: true, schema: {type: string}, description: The last segment of `data.run.url`.}
  responses:
    problem:
      description: >-
        400: the request has a mistake. 401: the token is wrong. 403: `send.to` does not allow the address, or the action
        is done and its result is not this sender's. 404: not found.
        409: the run cannot do that now. 413: the body is too large. 422: the key was already used for a different body.
        424: the action failed at this point when the message was posted before. 503: try again after the seconds in `Retry-After`.
      content:
        application/problem+json:
          schema:
            type: object
            required: [status, detail]
            properties: {type: {type: string}, title: {type: string}, status: {type: integer}, detail: {type: string}}
  schemas:
    Name: {type: string, minLength: 1, maxLength: 255}
    Key: {type: [string, integer]}
    Address: {type: string, pattern: "^[^/:]+/[^/:]+:(chat|user):.+$"}
    Mention:
      description: The ids of the people to notify. On a platform that cannot notify people, they are only named in the text.
      type: array
      maxItems: 50
      items: {type: string, minLength: 1, maxLength: 128}
    Files:
      type: array
      maxItems: 20
      items:
        type: object
        required: [name, data]
        additionalProperties: false
        properties: {name: {type: string}, data: {type: string, contentEncoding: base64}}
    SentFile:
      type: object
      required: [name, mime_type, size, url]
      properties: {name: {type: string}, mime_type: {type: string}, size: {type: integer}, url: {type: string}}
    Choices:
      type: array
      items: {type: object, required: [id, label], properties: {id: {type: string}, label: {type: string}}}
    Sent:
      type: object
      required: [key, state, to, seq, duplicates]
      additionalProperties: false
      properties:
        key: {type: string}
        state: {enum: [queued, waiting, done, failed, unknown]}
        to: {$ref: "#/components/schemas/Address"}
        reason: {type: string}
        seq: {type: integer}
        duplicates: {type: integer}
    Progress:
      type: object
      required: [key, state, replies]
      additionalProperties: false
      properties:
        key: {type: string}
        state: {enum: [queued, running, waiting, done, failed, interrupted, stale, ignored, cancelled]}
        replies: {type: array, items: {type: string}}
        files: {type: array, items: {$ref: "#/components/schemas/SentFile"}}
        choices: {$ref: "#/components/schemas/Choices"}
        owner: {type: string}
        seq: {type: integer}
        duplicates: {type: integer}
    ReplyEvent:
      type: object
      required: [key, text]
      additionalProperties: false
      properties:
        key: {type: string}
        text: {type: string}
        file: {$ref: "#/components/schemas/SentFile"}
        choices: {$ref: "#/components/schemas/Choices"}
