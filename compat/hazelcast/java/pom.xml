<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>larder</groupId>
    <artifactId>compat</artifactId>
    <version>0</version>
    <relativePath>../..</relativePath>
  </parent>
  <artifactId>hazelcast-java</artifactId>
  <packaging>pom</packaging>

  <!-- One module for each release of the client, because their classes have the same names. -->
  <modules>
    <module>v54</module>
    <module>v57</module>
  </modules>

  <properties>
    <hazelcast.version>5.7.0</hazelcast.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>larder</groupId>
      <artifactId>harness</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
      <version>${hazelcast.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <execution>
            <id>default-testCompile</id>
            <configuration>
              <compileSourceRoots>
                <root>${project.basedir}/../src</root>
                <root>${project.basedir}/src</root>
              </compileSourceRoots>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <argLine>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC</argLine>
          <systemPropertyVariables>
            <hazelcast.logging.type>none</hazelcast.logging.type>
          </systemPropertyVariables>
          <properties>
            <!-- Most of a test's time goes in waiting, for an expiry or for a failover. -->
            <configurationParameters>
              junit.jupiter.execution.parallel.enabled = true
              junit.jupiter.execution.parallel.mode.default = concurrent
              junit.jupiter.execution.parallel.config.strategy = fixed
              junit.jupiter.execution.parallel.config.fixed.parallelism = 10
              junit.jupiter.execution.parallel.config.fixed.max-pool-size = 10
            </configurationParameters>
          </properties>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
