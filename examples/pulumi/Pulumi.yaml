name: demo
description: Three control planes and a worker. The default addresses are those of SIMULATED nodes.
runtime: yaml

config:
  cp1: { type: string, default: 127.0.0.11 }
  cp2: { type: string, default: 127.0.0.12 }
  cp3: { type: string, default: 127.0.0.13 }
  w1: { type: string, default: 127.0.0.21 }
  clusterEndpoint: { type: string, default: "https://127.0.0.11:6443" }
  timeServer: { type: string, default: old.example.com }

resources:
  # Stored before any node is contacted, so that no failure can lose them.
  secrets:
    type: talos:GenSecrets

  configs:
    type: talos:GenConfig
    properties:
      clusterName: demo
      clusterEndpoint: ${clusterEndpoint}
      withSecrets: ${secrets.secrets}
      configPatches:
        - fn::toJSON:
            machine:
              time:
                servers: ["${timeServer}"]

  controlPlane1:
    type: talos:ApplyConfig
    properties:
      node: ${cp1}
      config: ${configs.controlPlaneConfig}
      talosConfig: ${configs.talosConfig}
      insecure: true # it waits in maintenance mode for its first config
      resetOnDestroy: true

  controlPlane2:
    type: talos:ApplyConfig
    properties:
      node: ${cp2}
      config: ${configs.controlPlaneConfig}
      talosConfig: ${configs.talosConfig}
      insecure: true
      resetOnDestroy: true

  controlPlane3:
    type: talos:ApplyConfig
    properties:
      node: ${cp3}
      config: ${configs.controlPlaneConfig}
      talosConfig: ${configs.talosConfig}
      insecure: true
      resetOnDestroy: true

  bootstrap:
    type: talos:Bootstrap
    properties:
      node: ${controlPlane1.node}
      controlPlaneNodes: ["${controlPlane1.node}", "${controlPlane2.node}", "${controlPlane3.node}"]
      talosConfig: ${configs.talosConfig}

  worker1:
    type: talos:ApplyConfig
    properties:
      node: ${w1}
      config: ${configs.workerConfig}
      talosConfig: ${configs.talosConfig}
      insecure: true
      resetOnDestroy: true
    options:
      dependsOn: ["${controlPlane1}", "${controlPlane2}", "${controlPlane3}"]

outputs:
  talosconfig: ${configs.talosConfig}
  kubeconfig: ${bootstrap.raw}
