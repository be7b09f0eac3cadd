<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>larder</groupId>
    <artifactId>nifi</artifactId>
    <version>0</version>
  </parent>
  <artifactId>nifi-v1</artifactId>

  <properties>
    <nifi.version>1.21.0</nifi.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.nifi</groupId>
      <artifactId>nifi-distributed-cache-client-service</artifactId>
      <version>${nifi.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.nifi</groupId>
      <artifactId>nifi-lookup-services</artifactId>
      <version>${nifi.version}</version>
    </dependency>
  </dependencies>
</project>
