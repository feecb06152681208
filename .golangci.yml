version: "2"

run:
  build-tags: [e2e, examples, pulumi, talos]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        everywhere:
          list-mode: lax
          allow:
            - github.com/siderolabs/talos/pkg/machinery
            - k8s.io/client-go/dynamic$
            - k8s.io/client-go/rest$
            - k8s.io/client-go/util/csaupgrade$
          deny:
            - pkg: github.com/siderolabs/talos/
              desc: use pkg/machinery; the rest of Talos would double the binary
            - pkg: k8s.io/client-go
              desc: use only client-go's rest, dynamic and csaupgrade packages, which keep the binary small
        domain:
          files: ["**/talos/internal/**", "!**/internal/provider/**", "!**/internal/sdkserver/**", "!**/internal/functions/**", "!**/internal/acctest/**"]
          list-mode: lax
          deny:
            - pkg: github.com/hashicorp/terraform
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: github.com/hashicorp/go-cty
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: github.com/zclconf/go-cty
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: terraform-provider-talos/talos$
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: terraform-provider-talos/talos/internal/acctest
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: terraform-provider-talos/talos/internal/provider
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: terraform-provider-talos/talos/internal/functions
              desc: Terraform stays at the edge, in provider, functions and sdkserver
            - pkg: terraform-provider-talos/talos/internal/sdkserver
              desc: Terraform stays at the edge, in provider, functions and sdkserver
        sdkserver:
          files: ["**/talos/internal/sdkserver/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/hashicorp/
            - terraform-provider-talos/talos/internal/attr
            - terraform-provider-talos/talos/internal/problem
        # Each layer names the packages below it.
        genconfig:
          files: ["**/talos/internal/genconfig/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/attr
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/problem
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: genconfig computes configs, and changes no node
        plan:
          files: ["**/talos/internal/plan/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/kube
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/observe
            - terraform-provider-talos/talos/internal/parallel
            - terraform-provider-talos/talos/internal/preflight
            - terraform-provider-talos/talos/internal/rollout
            - terraform-provider-talos/talos/internal/roster
            - terraform-provider-talos/talos/internal/safety
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: plan knows nodes and configs, and no HCL
        rollout:
          files: ["**/talos/internal/rollout/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/kube
            - terraform-provider-talos/talos/internal/lock
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/observe
            - terraform-provider-talos/talos/internal/parallel
            - terraform-provider-talos/talos/internal/preflight
            - terraform-provider-talos/talos/internal/problem
            - terraform-provider-talos/talos/internal/progress
            - terraform-provider-talos/talos/internal/retry
            - terraform-provider-talos/talos/internal/roster
            - terraform-provider-talos/talos/internal/safety
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: rollout knows nodes and configs, and no HCL
        checks:
          files: ["**/talos/internal/roster/**", "**/talos/internal/preflight/**", "**/talos/internal/health/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/kube
            - terraform-provider-talos/talos/internal/lock
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/observe
            - terraform-provider-talos/talos/internal/parallel
            - terraform-provider-talos/talos/internal/progress
            - terraform-provider-talos/talos/internal/retry
            - terraform-provider-talos/talos/internal/safety
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: these judge what observe has read, and change no node
        observe:
          files: ["**/talos/internal/observe/**", "**/talos/internal/gate/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/gate
            - terraform-provider-talos/talos/internal/kube
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/parallel
            - terraform-provider-talos/talos/internal/retry
            - terraform-provider-talos/talos/internal/safety
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: observe only reads
        safety:
          files: ["**/talos/internal/safety/**", "!$test"]
          list-mode: strict # no context, clock or I/O
          allow: [cmp$, fmt$, regexp$, slices$, strings$, github.com/blang/semver/v4, github.com/siderolabs/gen/xslices, terraform-provider-talos/talos/internal/version]
        lock:
          files: ["**/talos/internal/lock/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/retry
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: a lock knows no node
        clients:
          files: ["**/talos/internal/node/**", "**/talos/internal/kube/**", "**/talos/internal/imagefactory/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/home
            - terraform-provider-talos/talos/internal/imageref
            - terraform-provider-talos/talos/internal/machineconfig/
            - terraform-provider-talos/talos/internal/progress
            - terraform-provider-talos/talos/internal/retry
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: a client talks to one server, and knows no other client
        machineconfig:
          files: ["**/talos/internal/machineconfig/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/home
            - terraform-provider-talos/talos/internal/imageref
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/problem
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: machineconfig uses no network
        plumbing:
          files: ["**/talos/internal/attr/**", "**/talos/internal/home/**", "**/talos/internal/imageref/**", "**/talos/internal/parallel/**", "**/talos/internal/problem/**", "**/talos/internal/progress/**", "**/talos/internal/retry/**", "**/talos/internal/testpace/**", "**/talos/internal/version/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/progress
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: these are below all other packages
        simulator:
          files: ["**/talos/talostest/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: terraform-provider-talos/talos/internal
              desc: simulated nodes share no logic with the client that they test
    forbidigo:
      forbid:
        - pattern: ^(t|b|f|tb)\.Skip(f|Now)?$
          msg: a test that cannot run fails, and says which make target provides what it lacks
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
