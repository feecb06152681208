variable "nodes" {
  description = "The VMs, by hostname."

  type = map(object({
    address   = string # a free IPv4 address
    role      = string # controlplane or worker
    host      = string # the Proxmox node that runs it
    cores     = optional(number, 2)
    memory_mb = optional(number, 4096)
    disk_gb   = optional(number, 32)
  }))

  validation {
    condition     = contains([for node in var.nodes : node.role], "controlplane")
    error_message = "At least one node must have role = \"controlplane\"."
  }

  validation {
    condition     = alltrue([for node in var.nodes : contains(["controlplane", "worker"], node.role)])
    error_message = "Each role must be controlplane or worker."
  }
}

variable "network" {
  description = "The VMs' network. The VIP is a free address in it, for the Kubernetes API."

  type = object({
    vip           = string
    gateway       = string
    nameservers   = list(string)
    prefix_length = optional(number, 24)
    bridge        = optional(string, "vmbr0")
  })
}

variable "iso_datastore" {
  description = "Where each Proxmox node keeps the ISO."
  type        = string
  default     = "local"
}

variable "disk_datastore" {
  description = "Where the VMs' disks are."
  type        = string
  default     = "local-lvm"
}

variable "cluster_name" {
  description = "Name of the cluster."
  type        = string
  default     = "proxmox"
}

variable "talos_version" {
  description = "The Talos that the nodes run. Raise it to upgrade them."
  type        = string
  default     = "v1.13.9"
}

variable "kubernetes_version" {
  description = "The Kubernetes that they run. Raise it one minor version at a time."
  type        = string
  default     = "1.35.2"
}

variable "cilium_version" {
  description = "Version of Cilium's chart. It must support kubernetes_version."
  type        = string
}
