openapi: 3.1.0
info:
  title: gitsync
  version: "1"
  description: >-
    The recorded state of gitsync's apps, read-only and without authentication.
    Version 1 may gain fields; it loses none.
paths:
  /api/v1/apps:
    get:
      operationId: listApps
      summary: Every app, by name, in the shape of `gitsync status -o json`
      responses:
        "200":
          description: The apps, and whether a daemon keeps their state current.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Apps"}
        "403": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Unreadable"}
  /api/v1/apps/{name}:
    get:
      operationId: getApp
      summary: One app
      parameters:
        - name: name
          in: path
          required: true
          schema: {type: string}
        - name: stateNamespace
          in: query
          description: Needed only where several state namespaces record an app of this name.
          schema: {type: string}
      responses:
        "200":
          description: The app.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/App"}
        "403": {$ref: "#/components/responses/Refused"}
        "404":
          description: No app has this name, or several have.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "503": {$ref: "#/components/responses/Unreadable"}
components:
  responses:
    Refused:
      description: The Host header is not an allowed one, or a page of another site sent the request.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unreadable:
      description: The cluster cannot be reached, or does not let gitsync's state be read.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Apps:
      type: object
      required: [daemon, apps]
      properties:
        daemon:
          type: string
          enum: [running, down, none]
          description: "`down`: an app belongs to a daemon and none is alive, so its state may be old."
        apps:
          type: array
          items: {$ref: "#/components/schemas/App"}
        refusedConfigurations:
          type: array
          description: Only while a daemon refuses its configuration file, and runs the one before.
          items:
            type: object
            properties:
              stateNamespace: {type: string}
              message: {type: string}
    App:
      type: object
      required: [name, sync, health, revision, healthyRevision, message, leftBehind, objects,
                 parent, stateNamespace, pinnedRevision, held, since, waiting, cluster, stages, targets]
      properties:
        name: {type: string}
        sync:
          type: string
          enum: [Synced, OutOfSync, Failed, Held, Suspended]
        health: {$ref: "#/components/schemas/Health"}
        revision:
          type: [string, "null"]
          description: The last one attempted. A full SHA, or `sha256:...` for a directory or standard input.
        healthyRevision:
          type: [string, "null"]
          description: The last one that was healthy.
        message:
          type: string
          description: The cause and the next step, where something is wrong.
        leftBehind:
          type: boolean
          description: The app has left the configuration; its objects stay.
        objects:
          type: array
          items: {$ref: "#/components/schemas/Object"}
        parent:
          type: [string, "null"]
          description: The app that declares this one in Git.
        stateNamespace: {type: string}
        pinnedRevision:
          type: [string, "null"]
          description: Set while the app is rolled back.
        held:
          type: array
          description: The objects whose prune waits for approval.
          items: {$ref: "#/components/schemas/ObjectId"}
        since:
          type: [string, "null"]
          format: date-time
          description: When `sync` or `health` last changed.
        state:
          type: string
          enum: [failing, attention, progressing, paused, healthy]
          description: Sync and health in one word. A target in a list has neither this nor the next four.
        causes: {type: array, items: {type: string}, description: "What is wrong, the worst first."}
        conditions:
          type: array
          items: {type: string}
          description: Suspensions, rollbacks, approvals and commits that wait.
        next: {type: string, description: What a person can do.}
        stale:
          type: [object, "null"]
          description: Set while no daemon vouches for what is recorded.
          properties:
            reason: {type: string}
            since: {type: [string, "null"], format: date-time}
        waiting:
          type: [object, "null"]
          description: The commit that something keeps out.
          properties:
            revision: {type: string}
            subject: {type: string}
            author: {type: string}
            because: {type: string}
            error: {type: string, description: Why it would fail.}
            changes:
              type: array
              description: Deletions first. Each has an object's group, kind, namespace and name, and an action.
              items: {type: object}
            moreChanges: {type: integer}
        cluster:
          type: [string, "null"]
          description: Of a target of a fleet, the name of its cluster.
        stages:
          type: array
          items: {$ref: "#/components/schemas/Stage"}
        targets:
          type: array
          description: Those of a fleet that are in no stage, as it has none or they are left behind.
          items: {$ref: "#/components/schemas/App"}
    Stage:
      type: object
      required: [name, revision, healthyRevision, waitingFor, until, nextRevision, health, targets]
      properties:
        name: {type: string}
        revision:
          type: [string, "null"]
          description: The one that its targets run, or are being given.
        healthyRevision:
          type: [string, "null"]
          description: The last one that was healthy on all its targets.
        waitingFor:
          type: string
          description: Empty once the newest revision has passed it.
        until:
          type: [string, "null"]
          format: date-time
          description: The end of the soak.
        nextRevision:
          type: [string, "null"]
          description: The one that has passed the stage before, and waits to enter this one.
        health: {$ref: "#/components/schemas/Health"}
        targets:
          type: array
          items: {$ref: "#/components/schemas/App"}
    ObjectId:
      type: object
      required: [group, kind, namespace, name]
      properties:
        group: {type: string, description: Empty for the core group.}
        kind: {type: string}
        namespace: {type: string, description: Empty for a cluster-scoped object.}
        name: {type: string}
    Object:
      type: object
      required: [group, kind, namespace, name, health, message]
      properties:
        group: {type: string}
        kind: {type: string}
        namespace: {type: string}
        name: {type: string}
        health: {$ref: "#/components/schemas/Health"}
        message: {type: string}
    Health:
      type: string
      enum: [Healthy, Progressing, Degraded, Suspended, Unknown]
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: One line with the cause and the next step.}
