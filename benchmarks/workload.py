"""The objects that every benchmark applies: services of four objects, one file each."""

SERVICE = """\
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {name}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: 0
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      serviceAccountName: {name}
      containers:
        - name: main
          image: example.com/app:{tag}
          ports:
            - containerPort: 8080
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector:
    app: {name}
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {name}
spec:
  rules:
    - host: {name}.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {name}
                port:
                  number: 80
"""
OBJECTS_PER_SERVICE = 4


def name_of(number):
    return f"service-{number:04}"


def service(number, tag=1):
    return SERVICE.format(name=name_of(number), tag=tag)


def one_app(objects, folder="app"):
    return {f"{folder}/{name_of(each)}.yaml": service(each) for each in range(objects // OBJECTS_PER_SERVICE)}


def chart(objects):
    return one_app(objects, "chart/templates") | {
        "chart/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"
    }


def plain_app(number, tag=1):
    return {f"apps/{name_of(number)}/service.yaml": service(number, tag)}


def overlay(number, tag=1):
    kustomization = {
        "resources": ["../../base"],
        "nameSuffix": f"-{number:04}",
        "labels": [{"pairs": {"instance": name_of(number)}, "includeSelectors": True}],
        "images": [{"name": "example.com/app", "newTag": str(tag)}],
    }
    return {f"apps/{name_of(number)}/kustomization.yaml": kustomization}


def podinfo_values(number, tag=1):
    """With these, the chart gives the same four kinds."""
    name = name_of(number)
    host = {"host": f"{name}.example.com", "paths": [{"path": "/", "pathType": "Prefix"}]}
    values = {
        "fullnameOverride": name,
        "replicaCount": 0,
        "image": {"repository": "example.com/app", "tag": str(tag)},
        "serviceAccount": {"enabled": True},
        "ingress": {"enabled": True, "hosts": [host]},
    }
    return {f"apps/{name}/values.yaml": values}


BASE = {
    "base/kustomization.yaml": {"resources": ["service.yaml"]},
    "base/service.yaml": SERVICE.format(name="service", tag=1),
}
