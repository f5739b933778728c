name: fastest
