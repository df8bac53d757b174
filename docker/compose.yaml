# A coordinator and the four heart hospitals, over TLS. Start it with ./audit.sh.
# Each has a private /state. Only public files pass through /post: the invitation and the keys.
# Each hospital approves one run of the study `heart`, among the sites whose keys it finds there.
# A restart renews nothing: another run waits for `fedfair deploy approve` in its container.
name: fedfair

x-fedfair: &fedfair
  image: fedfair:local
  pull_policy: never
  user: ${FEDFAIR_USER:-10001}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-done: &done {condition: service_completed_successfully}
x-started: &started {condition: service_started}

services:
  init:
    <<: *fedfair
    build: {context: .., dockerfile: docker/Dockerfile, args: [BASE, TORCH_SOURCE]}
    network_mode: none
    command: [deploy, init, "coordinator:9092", --invitation, /post/invitation.json]
    volumes: ["coordinator:/state", "post:/post"]

  cleveland-key:
    <<: *fedfair
    network_mode: none
    command: [deploy, key, Cleveland, --public-key, /post/Cleveland.pub]
    volumes: ["cleveland:/state", "post:/post"]

  cleveland:
    <<: *fedfair
    command: [deploy, join, Cleveland, --data, /data/heart.data, --invitation, /post/invitation.json, --study, heart]
    volumes:
      - cleveland:/state
      - post:/post:ro
      - ${HEART:?the folder of the heart files}/processed.cleveland.data:/data/heart.data:ro
    depends_on: {coordinator: *started}

  hungarian-key:
    <<: *fedfair
    network_mode: none
    command: [deploy, key, Hungarian, --public-key, /post/Hungarian.pub]
    volumes: ["hungarian:/state", "post:/post"]

  hungarian:
    <<: *fedfair
    command: [deploy, join, Hungarian, --data, /data/heart.data, --invitation, /post/invitation.json, --study, heart]
    volumes:
      - hungarian:/state
      - post:/post:ro
      - ${HEART:?the folder of the heart files}/processed.hungarian.data:/data/heart.data:ro
    depends_on: {coordinator: *started}

  switzerland-key:
    <<: *fedfair
    network_mode: none
    command: [deploy, key, Switzerland, --public-key, /post/Switzerland.pub]
    volumes: ["switzerland:/state", "post:/post"]

  switzerland:
    <<: *fedfair
    command: [deploy, join, Switzerland, --data, /data/heart.data, --invitation, /post/invitation.json, --study, heart]
    volumes:
      - switzerland:/state
      - post:/post:ro
      - ${HEART:?the folder of the heart files}/processed.switzerland.data:/data/heart.data:ro
    depends_on: {coordinator: *started}

  va-key:
    <<: *fedfair
    network_mode: none
    command: [deploy, key, VA, --public-key, /post/VA.pub]
    volumes: ["va:/state", "post:/post"]

  va:
    <<: *fedfair
    command: [deploy, join, VA, --data, /data/heart.data, --invitation, /post/invitation.json, --study, heart]
    volumes:
      - va:/state
      - post:/post:ro
      - ${HEART:?the folder of the heart files}/processed.va.data:/data/heart.data:ro
    depends_on: {coordinator: *started}

  admit:
    <<: *fedfair
    network_mode: none
    command: [deploy, admit, /post/Cleveland.pub, /post/Hungarian.pub, /post/Switzerland.pub, /post/VA.pub]
    volumes: ["coordinator:/state", "post:/post:ro"]
    depends_on:
      {init: *done, cleveland-key: *done, hungarian-key: *done, switzerland-key: *done, va-key: *done}

  coordinator:
    <<: *fedfair
    command: [deploy, serve]
    volumes: ["coordinator:/state", "${RUNS:?the folder for results}:/runs"]
    depends_on: {admit: *done}

  audit:
    <<: *fedfair
    network_mode: service:coordinator # the control port is on its loopback
    command: [deploy, run, heart, --out, /runs/heart]
    volumes: ["coordinator:/state", "${RUNS:?the folder for results}:/runs"]
    depends_on:
      {cleveland: *started, hungarian: *started, switzerland: *started, va: *started}

volumes: {post: {}, coordinator: {}, cleveland: {}, hungarian: {}, switzerland: {}, va: {}}
