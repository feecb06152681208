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
          deny:
            - pkg: github.com/siderolabs/talos/
              desc: use pkg/machinery; the rest of Talos would double the binary
            - pkg: k8s.io/client-go
              desc: use only client-go's rest and dynamic packages, which keep the binary small
        domain:
          files: ["**/talos/internal/**", "!**/internal/provider/**", "!**/internal/sdkserver/**", "!**/internal/functions/**"]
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
        rollout:
          files: ["**/talos/internal/rollout/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/kube
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/node
            - terraform-provider-talos/talos/internal/problem
            - terraform-provider-talos/talos/internal/progress
            - terraform-provider-talos/talos/internal/retry
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: rollout knows nodes and configs, and no HCL
        clients:
          files: ["**/talos/internal/node/**", "**/talos/internal/kube/**", "**/talos/internal/imagefactory/**", "!$test"]
          list-mode: lax
          allow:
            - terraform-provider-talos/talos/internal/home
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
            - terraform-provider-talos/talos/internal/machineconfig
            - terraform-provider-talos/talos/internal/problem
            - terraform-provider-talos/talos/internal/version
          deny:
            - pkg: terraform-provider-talos/talos/internal/
              desc: machineconfig uses no network
        plumbing:
          files: ["**/talos/internal/attr/**", "**/talos/internal/home/**", "**/talos/internal/problem/**", "**/talos/internal/progress/**", "**/talos/internal/retry/**", "**/talos/internal/testpace/**", "**/talos/internal/version/**", "!$test"]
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
