<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>larder</groupId>
    <artifactId>hazelcast-java</artifactId>
    <version>0</version>
  </parent>
  <artifactId>hazelcast-v54</artifactId>

  <properties>
    <hazelcast.version>5.4.0</hazelcast.version>
  </properties>
</project>
