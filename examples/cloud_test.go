//go:build examples

package examples

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"terraform-provider-talos/talos/talostest"
)

// A site is a loopback /24 of one test's own, with the Kubernetes endpoint on its first address,
// and an Image Factory.
type site struct {
	*talostest.Network
	factory    *talostest.Factory
	prefix     string
	used       int
	kubernetes string
}

func newSite(t *testing.T) *site {
	var octets [2]byte

	_, _ = rand.Read(octets[:]) // never fails

	s := &site{prefix: fmt.Sprintf("127.%d.%d.", 1+octets[0]%254, octets[1])}
	s.kubernetes = s.newAddress()
	s.factory = talostest.NewFactory(t, talostest.FactoryOptions{})
	s.Network = talostest.NewNetwork(t, talostest.KubernetesListen(s.kubernetes+":6443"), talostest.PullFrom(s.factory))

	return s
}

func (s *site) newAddress() string {
	s.used++

	return s.prefix + strconv.Itoa(s.used)
}

// A cloud is what the providers in mockcloud talk to. Its machines are simulated nodes that boot
// from their user data, and its load balancer is the site's Kubernetes endpoint.
type cloud struct {
	*site
	url string

	mu       sync.Mutex
	lastID   int
	ports    map[string]*port
	images   map[string]image
	machines map[string]*talostest.Node // by ID, deleted ones too
	madeFrom map[string]string          // the image of each machine that exists
	userData []string                   // in order of creation

	// mostDown is the most control planes that were down at once before the first was deleted.
	mostDown int
	deleted  int
}

// An image is what the address of a disk image says that it holds.
type image struct{ schematic, version, file string }

type port struct {
	fixed, floating string
	node            *talostest.Node
}

// arguments are those of any resource type that the cloud acts on.
type arguments struct {
	Name      string `json:"name"`
	UserData  string `json:"user_data"`
	PortID    string `json:"port_id"`
	URL       string `json:"url"`
	SourceURL string `json:"image_source_url"`
	Image     string `json:"image"`
	ImageID   string `json:"image_id"`
	Network   []struct {
		Port string `json:"port"`
	} `json:"network"`
}

const loadBalancerPort = "load-balancer-port"

func newCloud(t *testing.T) *cloud {
	c := &cloud{
		site: newSite(t), ports: map[string]*port{}, images: map[string]image{},
		machines: map[string]*talostest.Node{}, madeFrom: map[string]string{},
	}

	routes := http.NewServeMux()
	routes.HandleFunc("POST /{kind}", c.serveCreate)
	routes.HandleFunc("DELETE /{id}", c.serveDelete)

	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	c.url = server.URL

	return c
}

func (c *cloud) serveCreate(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.lastID++
	id := strconv.Itoa(c.lastID)
	chosen := map[string]any{"id": id}

	var args arguments

	err := json.NewDecoder(r.Body).Decode(&args)
	if err == nil {
		err = c.create(r.PathValue("kind"), id, args, chosen)
	}

	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)

		return
	}

	_ = json.NewEncoder(w).Encode(chosen)
}

// create adds to chosen the attributes that a cloud would choose.
func (c *cloud) create(kind, id string, args arguments, chosen map[string]any) (err error) {
	switch kind {
	case "digitalocean_custom_image", "openstack_images_image_v2":
		c.images[id], err = c.download(cmp.Or(args.URL, args.SourceURL))
	case "digitalocean_loadbalancer":
		chosen["ip"] = c.kubernetes
	case "digitalocean_droplet":
		public, private := c.newAddress(), c.newAddress()
		chosen["ipv4_address"], chosen["ipv4_address_private"] = public, private
		c.userData, c.madeFrom[id] = append(c.userData, args.UserData), args.Image
		c.machines[id], err = c.Start(talostest.NodeOptions{
			Address: private, Listen: public + ":50000", Aliases: []string{public}, Hostname: args.Name, Config: args.UserData,
			Platform: "digital-ocean", Version: c.images[args.Image].version, Schematic: c.images[args.Image].schematic,
		})
	case "openstack_lb_loadbalancer_v2":
		chosen["vip_port_id"] = loadBalancerPort
	case "openstack_networking_port_v2":
		c.ports[id] = &port{fixed: c.newAddress()}
		chosen["all_fixed_ips"] = []string{c.ports[id].fixed}
	case "openstack_networking_floatingip_v2":
		chosen["address"] = c.kubernetes

		if args.PortID != loadBalancerPort {
			c.ports[args.PortID].floating = c.newAddress()
			chosen["address"] = c.ports[args.PortID].floating
		}
	case "openstack_compute_instance_v2":
		c.userData, c.madeFrom[id] = append(c.userData, args.UserData), args.ImageID
		c.machines[id], err = c.bootServer(c.ports[args.Network[0].Port], args)
	}

	return err
}

// download takes only what the site's factory serves.
func (c *cloud) download(url string) (image, error) {
	path, ours := strings.CutPrefix(url, c.factory.URL()+"/image/")
	if !ours {
		return image{}, fmt.Errorf("%s is not an image of this site's factory", url)
	}

	response, err := http.Head(url)
	if err != nil {
		return image{}, err
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return image{}, fmt.Errorf("%s: %s", url, response.Status)
	}

	parts := strings.Split(path, "/")

	return image{schematic: parts[0], version: parts[1], file: parts[2]}, nil
}

// bootServer puts the node behind NAT: it does not know its floating IP, and without one it cannot be dialled.
func (c *cloud) bootServer(p *port, args arguments) (_ *talostest.Node, err error) {
	options := talostest.NodeOptions{
		Address: p.fixed, Listen: cmp.Or(p.floating, c.newAddress()) + ":50000", Hostname: args.Name, Config: args.UserData,
		Platform: "openstack", Version: c.images[args.ImageID].version, Schematic: c.images[args.ImageID].schematic,
	}

	if p.node != nil {
		p.node = p.node.Replace(options)
	} else {
		p.node, err = c.Start(options)
	}

	return p.node, err
}

// serveDelete refuses an image that a machine was made from, as a cloud whose disks are clones of it does.
func (c *cloud) serveDelete(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if slices.Contains(slices.Collect(maps.Values(c.madeFrom)), r.PathValue("id")) {
		http.Error(w, "the image is in use", http.StatusConflict)

		return
	}

	delete(c.madeFrom, r.PathValue("id"))

	if node := c.machines[r.PathValue("id")]; node != nil {
		if c.deleted++; c.deleted == 1 {
			c.mostDown = c.MaxControlPlanesDown()
		}

		node.PowerOff()
	}
}
