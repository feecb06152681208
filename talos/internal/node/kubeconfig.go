package node

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/protobuf/types/known/emptypb"
	"gopkg.in/yaml.v3"
)

const maxKubeconfigSize = 4 << 20

// Kubeconfig is a kubeconfig and its parts. Certificates and the key are PEM.
type Kubeconfig struct {
	Raw, Host, ClientCertificate, ClientKey, ClusterCA string
	// ServerName is what the server's certificate must name, if that is not the host.
	ServerName string
}

type kubeconfigFile struct {
	APIVersion     string `yaml:"apiVersion"`
	Kind           string
	CurrentContext string `yaml:"current-context"`
	Contexts       []kubeconfigContext
	Clusters       []struct {
		Name    string
		Cluster struct {
			Server string
			Name   string `yaml:"tls-server-name,omitempty"`
			CA     string `yaml:"certificate-authority-data"`
		}
	}
	Users []kubeconfigUser
}

type kubeconfigContext struct {
	Name    string
	Context struct{ Cluster, User string }
}

type kubeconfigUser struct {
	Name string
	User struct {
		Crt string `yaml:"client-certificate-data"`
		Key string `yaml:"client-key-data"`
	}
}

// ParseKubeconfig takes the parts of the current context out of a kubeconfig.
func ParseKubeconfig(raw string) (Kubeconfig, error) {
	var file kubeconfigFile
	if yaml.Unmarshal([]byte(raw), &file) != nil {
		return Kubeconfig{}, errors.New("the kubeconfig is not valid YAML")
	}

	var clusterName, userName string

	for i, entry := range file.Contexts {
		if i == 0 || entry.Name == file.CurrentContext {
			clusterName, userName = entry.Context.Cluster, entry.Context.User
		}
	}

	config := Kubeconfig{Raw: raw}

	for i, entry := range file.Clusters {
		if i == 0 || entry.Name == clusterName {
			config.Host, config.ServerName, config.ClusterCA = entry.Cluster.Server, entry.Cluster.Name, entry.Cluster.CA
		}
	}

	for i, entry := range file.Users {
		if i == 0 || entry.Name == userName {
			config.ClientCertificate, config.ClientKey = entry.User.Crt, entry.User.Key
		}
	}

	for _, part := range []*string{&config.ClusterCA, &config.ClientCertificate, &config.ClientKey} {
		decoded, err := base64.StdEncoding.DecodeString(*part)
		if err != nil || len(decoded) == 0 || config.Host == "" {
			return Kubeconfig{}, errors.New("the kubeconfig lacks a server, a CA, a client certificate or its key")
		}

		*part = string(decoded)
	}

	return config, nil
}

// KubeconfigFor gives a kubeconfig with the cluster of the admin's, and another user alone.
func KubeconfigFor(admin, user, crt, key string) (Kubeconfig, error) {
	var file kubeconfigFile
	if yaml.Unmarshal([]byte(admin), &file) != nil || len(file.Clusters) == 0 {
		return Kubeconfig{}, errors.New("the kubeconfig has no cluster")
	}

	cluster := file.Clusters[0].Name
	name := user + "@" + cluster

	file.APIVersion, file.Kind, file.CurrentContext = "v1", "Config", name
	file.Contexts, file.Users = make([]kubeconfigContext, 1), make([]kubeconfigUser, 1)
	file.Contexts[0].Name, file.Contexts[0].Context.Cluster, file.Contexts[0].Context.User = name, cluster, name
	file.Users[0].Name = name
	file.Users[0].User.Crt, file.Users[0].User.Key = base64.StdEncoding.EncodeToString([]byte(crt)), base64.StdEncoding.EncodeToString([]byte(key))

	raw, err := yaml.Marshal(file)
	if err != nil {
		return Kubeconfig{}, errors.New("the kubeconfig cannot be written again")
	}

	return ParseKubeconfig(string(raw))
}

// Kubeconfig has a control plane issue a new admin kubeconfig, retrying until ctx ends.
// That works before bootstrap, so it proves no readiness.
func (c *Client) Kubeconfig(ctx context.Context) (Kubeconfig, error) {
	var archive []byte

	err := Poll(ctx, func(ctx context.Context) (err error) {
		archive, err = ask(ctx, c, callTimeout, downloadKubeconfig)

		return c.settleUntrusted(ctx, err)
	})
	if Is(err, Unsupported) {
		return Kubeconfig{}, c.fail(Worker, "is a worker, and this needs a control plane", "name a control plane instead")
	}

	if err != nil {
		return Kubeconfig{}, err
	}

	raw, err := unpackKubeconfig(archive)
	if err != nil {
		return Kubeconfig{}, Errorf(c.target, "sent a damaged kubeconfig archive: %v", err)
	}

	config, err := ParseKubeconfig(string(raw))
	if err != nil {
		return Kubeconfig{}, Errorf(c.target, "%v", err)
	}

	return config, nil
}

// downloadKubeconfig reads the stream itself, since machinery's reader hides why one ended.
func downloadKubeconfig(ctx context.Context, talos *client.Client) ([]byte, error) {
	stream, err := talos.MachineClient.Kubeconfig(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}

	var archive []byte

	for len(archive) < maxKubeconfigSize {
		data, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}

		if err != nil {
			return nil, err
		}

		archive = append(archive, data.GetBytes()...)
	}

	return archive, nil
}

func unpackKubeconfig(archive []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}

	files := tar.NewReader(unzipped)
	if _, err := files.Next(); err != nil {
		return nil, err
	}

	return io.ReadAll(io.LimitReader(files, maxKubeconfigSize))
}
