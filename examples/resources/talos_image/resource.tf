resource "talos_image" "metal" {
  version           = "v1.13.9"
  extensions        = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools"]
  extra_kernel_args = ["net.ifnames=0"]
}

resource "talos_image" "raspberry_pi" {
  version      = "v1.13.9"
  architecture = "arm64"

  overlay {
    name = "rpi_generic"
  }
}

# A whole schematic reaches the settings that have no argument.
resource "talos_image" "proxmox" {
  version  = "v1.13.9"
  platform = "nocloud"

  schematic = yamlencode({
    customization = {
      bootloader       = "sd-boot"
      systemExtensions = { officialExtensions = ["siderolabs/qemu-guest-agent"] }
    }
  })
}

# Boot new machines from this.
output "iso" {
  value = talos_image.metal.iso
}

# Give this to image of each node.
output "installer" {
  value = talos_image.metal.installer
}
