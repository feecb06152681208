machine:
  time:
    servers: [ntp.example.com]
